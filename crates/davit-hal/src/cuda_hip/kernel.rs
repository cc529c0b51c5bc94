//! Kernels and their launches.
//!
//! The drivers read as many arguments as the kernel has parameters, whatever they were given, so
//! arguments are checked against the parameters first wherever those are known.

use std::any::Any;
use std::ops::Range;
use std::ptr::null_mut;
use std::sync::Arc;

use davit_process::lock::{Mutex, Rank};

use super::api::{self, Handle};
use super::calls::Outcome;
use super::context::Context;
use super::cuda;
use super::stream::GpuStream;
use crate::{Arguments, Backend, Error, ErrorKind, Grid, Kernel, Launch, Result};

/// The shared memory that a CUDA kernel gets without asking.
const DEFAULT_SHARED_BYTES: usize = 48 << 10;
const INLINE_PARAMETERS: usize = 32;

pub(super) struct GpuKernel {
    context: &'static Context,
    function: Handle,
    name: Arc<str>,
    /// Ranges of the argument block. Unknown before CUDA 12.4.
    parameters: Option<Vec<Range<usize>>>,
    max_group_items: u32,
    shared_bytes: usize,
    /// The dynamic shared memory that the driver has been asked to allow.
    allowed_shared: Mutex<usize>,
}

impl GpuKernel {
    /// The device is current.
    pub(super) fn new(
        context: &'static Context,
        function: Handle,
        name: &str,
        parameters: Option<Vec<Range<usize>>>,
    ) -> Outcome<Self> {
        let attribute = |attribute| {
            let mut value = 0;
            // SAFETY: the handle is live, and the result has a valid place.
            unsafe { context.api().function_attribute(&raw mut value, attribute, function) }
                .map(|()| value)
        };
        Ok(Self {
            context,
            function,
            name: name.into(),
            parameters: match parameters {
                None => context.driver.vendor.parameters(function)?,
                known => known,
            },
            max_group_items: attribute(api::FUNCTION_MAX_ITEMS)? as u32,
            shared_bytes: attribute(api::FUNCTION_SHARED_BYTES)? as usize,
            allowed_shared: Mutex::new(Rank::BackendResources, 0),
        })
    }

    fn refusal(&self, kind: ErrorKind, cause: String) -> Error {
        Error::new(kind, format!("cannot launch `{}`: {cause}", self.name))
    }

    fn reserve_shared(&self, dynamic_bytes: usize) -> Result<()> {
        let (fixed, limit) = (self.shared_bytes, self.context.info.shared_memory_bytes);
        let total = fixed.saturating_add(dynamic_bytes);
        if total > limit {
            let cause = format!(
                "its own {fixed} bytes of shared memory and {dynamic_bytes} more exceed the device's {limit}"
            );
            return Err(self.refusal(ErrorKind::InvalidSize, cause));
        }
        if total > DEFAULT_SHARED_BYTES {
            let mut allowed = self.allowed_shared.lock();
            if dynamic_bytes > *allowed {
                // All that there is, since other handles to this kernel share the setting.
                let _entered = self.context.enter()?;
                self.context
                    .check(self.context.driver.vendor.allow_shared(self.function, limit - fixed))?;
                *allowed = limit - fixed;
            }
        }
        Ok(())
    }

    /// The device is current.
    fn groups_per_unit(&self, items: u32, shared_bytes: usize) -> Result<u32> {
        let (api, mut groups) = (self.context.api(), 0);
        // SAFETY: the handle is live, and the result has a valid place.
        self.context.check(unsafe {
            api.active_groups(&raw mut groups, self.function, items as i32, shared_bytes)
        })?;
        Ok(groups as u32)
    }

    fn check_grid(&self, grid: &Grid) -> Result<()> {
        let items = grid.group_size.iter().fold(1u32, |items, &size| items.saturating_mul(size));
        if items > self.max_group_items {
            let cause = format!(
                "it takes groups of at most {} work-items, not {items}",
                self.max_group_items
            );
            return Err(self.refusal(ErrorKind::InvalidSize, cause));
        }
        let overflows = (0..3).any(|at| grid.groups[at].checked_mul(grid.group_size[at]).is_none());
        if overflows && self.context.driver.library.backend == Backend::Hip {
            let cause = "AMD GPUs take fewer than 2^32 work-items along each dimension".into();
            return Err(self.refusal(ErrorKind::InvalidSize, cause));
        }
        self.reserve_shared(grid.shared_bytes)
    }
}

impl Kernel for GpuKernel {
    fn max_group_items(&self) -> u32 {
        self.max_group_items
    }

    fn shared_bytes(&self) -> usize {
        self.shared_bytes
    }

    fn argument_bytes(&self) -> Option<usize> {
        Some(self.parameters.as_ref()?.iter().map(|parameter| parameter.end).max().unwrap_or(0))
    }

    fn parameters(&self) -> Option<&[Range<usize>]> {
        self.parameters.as_deref()
    }

    fn max_cooperative_groups(&self, group_items: u32, shared_bytes: usize) -> Result<u32> {
        self.reserve_shared(shared_bytes)?;
        let _entered = self.context.enter()?;
        Ok(self.groups_per_unit(group_items, shared_bytes)? * self.context.info.compute_units)
    }

    fn check_arguments(&self, arguments: Arguments<'_>) -> Result<()> {
        let mismatch = self.parameters.as_ref().and_then(|all| arguments.mismatch(all));
        mismatch.map_or(Ok(()), |cause| Err(self.refusal(ErrorKind::InvalidSize, cause)))
    }

    /// The largest of the sizes that keep the most work-items on a compute unit.
    fn best_group_items(&self, shared_bytes: usize) -> Result<u32> {
        let context = self.context;
        self.reserve_shared(shared_bytes)?;
        let _entered = context.enter()?;
        let lanes = context.info.lanes.clamp(1, self.max_group_items.max(1));
        let mut best = (0, lanes);
        for items in (lanes..=self.max_group_items)
            .rev()
            .skip_while(|n| n % lanes != 0)
            .step_by(lanes as usize)
        {
            let resident = self.groups_per_unit(items, shared_bytes)? * items;
            if resident > best.0 {
                best = (resident, items);
            }
            if best.0 >= context.info.items_per_unit {
                break;
            }
        }
        Ok(best.1)
    }
}

/// # Safety
/// The kernel is sound on the arguments, and the device is current.
pub(super) unsafe fn launch(stream: &GpuStream, launch: &Launch<'_>) -> Result<()> {
    let context = stream.context;
    let kernel = (launch.kernel as &dyn Any).downcast_ref::<GpuKernel>();
    let Some(kernel) = kernel.filter(|kernel| std::ptr::eq(kernel.context, context)) else {
        return Err(Error::new(ErrorKind::InvalidArgument, "the kernel is of another device"));
    };
    kernel.check_grid(launch.grid)?;
    kernel.check_arguments(launch.arguments)?;

    let Grid {
        groups: [x, y, z],
        group_size: [width, height, depth],
        shared_bytes,
        is_cooperative,
    } = *launch.grid;
    let cooperative = context.driver.cooperative.as_ref().filter(|_| is_cooperative);
    // SAFETY: the caller's promise. The driver has copied the arguments when it returns.
    let start = |addresses, extra| unsafe {
        let (function, shared, stream) = (kernel.function, shared_bytes as u32, stream.raw.handle);
        match cooperative {
            Some(api) => {
                api.launch(function, x, y, z, width, height, depth, shared, stream, addresses)
            }
            None => context
                .api()
                .launch(function, x, y, z, width, height, depth, shared, stream, addresses, extra),
        }
    };
    let start_with = |addresses: &mut dyn ExactSizeIterator<Item = usize>| {
        if addresses.len() > INLINE_PARAMETERS {
            return start(addresses.collect::<Vec<_>>().as_mut_ptr(), null_mut());
        }
        let mut inline = [0; INLINE_PARAMETERS];
        inline.iter_mut().zip(addresses).for_each(|(place, address)| *place = address);
        start(inline.as_mut_ptr(), null_mut())
    };
    let started = match (launch.arguments, &kernel.parameters) {
        // A narrower parameter takes the first bytes of its word, which are the low ones.
        (Arguments::Words(words), _) => {
            start_with(&mut words.iter().map(|word| &raw const *word as usize))
        }
        (Arguments::Block(block), Some(parameters)) => start_with(
            &mut parameters.iter().map(|parameter| block.as_ptr() as usize + parameter.start),
        ),
        (Arguments::Block([]), None) => start(null_mut(), null_mut()),
        (Arguments::Block(_), None) if is_cooperative => {
            let cause =
                "before CUDA 12.4, a cooperative launch takes its arguments as words".into();
            return Err(kernel.refusal(ErrorKind::Unsupported, cause));
        }
        (Arguments::Block(block), None) => {
            let length = block.len();
            let (address, bytes) = (block.as_ptr() as usize, &raw const length as usize);
            let mut extra =
                [cuda::BLOCK_ADDRESS, address, cuda::BLOCK_BYTES, bytes, cuda::BLOCK_END];
            start(null_mut(), extra.as_mut_ptr())
        }
    };
    started.map_err(|failure| {
        context.error_during(failure, format!("cannot launch `{}`", kernel.name))
    })?;
    stream.raw.note_launch(&kernel.name);
    Ok(())
}

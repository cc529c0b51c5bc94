//! Checks a launch, copies its arguments, and queues its kernel.

use std::sync::atomic::Ordering;

use davit_hal::{Arguments, Grid};

use crate::faults::RUNNING_KERNELS;
use crate::image::{Kernel, number};
use crate::machine::{
    Call, Handle, ILLEGAL_STATE, INVALID_VALUE, LAUNCH_OUT_OF_RESOURCES, Machine, Status, say,
};
use crate::modules::Code;
use crate::properties::{DEFAULT_SHARED_BYTES, ITEMS_PER_UNIT, MAX_GROUP_SIZE, MAX_GROUPS};
use crate::streams::Work;
use crate::twin::HANDLER_KERNELS;
use crate::{engine, openmp};

/// The keys in a launch's `extra` list.
const BLOCK_ADDRESS: usize = 1;
const BLOCK_BYTES: usize = 2;

impl Call {
    pub fn allow_shared(&mut self, function: Handle, attribute: i32, bytes: i32) -> Status {
        let limit = self.shared_limit();
        let function = self.function(function);
        if attribute != 8 || function.kernel.shared_bytes + bytes as usize > limit {
            return Err(INVALID_VALUE);
        }
        function.allowed_shared = bytes as usize;
        Ok(())
    }

    pub fn active_groups(
        &mut self,
        function: Handle,
        items: i32,
        shared_bytes: usize,
    ) -> Status<i32> {
        self.current()?;
        let shared = self.function(function).kernel.shared_bytes + shared_bytes;
        Ok((ITEMS_PER_UNIT as usize / items as usize)
            .min(32)
            .min(self.shared_limit() / shared.max(1)) as i32)
    }

    /// Reads as many arguments as the kernel has parameters, as the real drivers do.
    ///
    /// # Safety
    /// The two lists are as the vendors document them.
    unsafe fn gather(
        &self,
        kernel: &Kernel,
        addresses: *const usize,
        extra: *const usize,
    ) -> Status<Vec<u8>> {
        let mut block = vec![0; kernel.parameters.last().map_or(0, |last| last.end)];
        // SAFETY: the caller's promise.
        unsafe {
            match (addresses.is_null(), extra.is_null()) {
                (false, true) => {
                    for (index, parameter) in kernel.parameters.iter().enumerate() {
                        let value = *addresses.add(index) as *const u8;
                        if value.is_null() {
                            violation!("{} lacks argument {index}", self.name);
                        }
                        block[parameter.start..].as_mut_ptr().copy_from(value, parameter.len());
                    }
                }
                (true, false) => {
                    let [BLOCK_ADDRESS, start, BLOCK_BYTES, bytes] = *extra.cast::<[usize; 4]>()
                    else {
                        violation!("{} with an unknown list of extras", self.name)
                    };
                    match *(bytes as *const usize) {
                        bytes if bytes < block.len() => violation!("{} lacks arguments", self.name),
                        bytes if bytes > block.len() => return Err(LAUNCH_OUT_OF_RESOURCES),
                        bytes => block.as_mut_ptr().copy_from(start as *const u8, bytes),
                    }
                }
                (true, true) if block.is_empty() => {}
                _ => violation!("{} needs exactly one of its two lists of arguments", self.name),
            }
        }
        Ok(block)
    }

    /// # Safety
    /// The two lists are as the vendors document them.
    pub unsafe fn launch(
        &mut self,
        function: Handle,
        grid: Grid,
        stream: Handle,
        addresses: *const usize,
        extra: *const usize,
    ) -> Status {
        let function = self.function(function);
        let (module, name, kernel) =
            (function.module, function.name.clone(), function.kernel.clone());
        let allowed = (function.allowed_shared + kernel.shared_bytes).max(DEFAULT_SHARED_BYTES);
        let allowed = if self.is_cuda() { allowed } else { self.shared_limit() };
        let Grid { groups, group_size, shared_bytes, .. } = grid;
        let fits = |axis: usize| {
            (1..=MAX_GROUPS[axis]).contains(&groups[axis])
                && (1..=MAX_GROUP_SIZE[axis]).contains(&group_size[axis])
                && (self.is_cuda() || groups[axis].checked_mul(group_size[axis]).is_some())
        };
        if !(0..3).all(fits)
            || group_size.iter().product::<u32>() > kernel.max_items
            || kernel.shared_bytes + shared_bytes > allowed
        {
            violation!("`{name}` cannot be launched on {grid:?}");
        }
        if self.modules[&module].device != self.stream(stream).device {
            violation!("`{name}` is launched on a stream of another device");
        }
        if kernel.may_call_host && !self.machine.settings.has_pcie_atomics {
            return Err(ILLEGAL_STATE);
        }
        if self.machine.settings.traces_calls {
            say(format_args!(
                "launch {name} groups={groups:?} size={group_size:?} shared={shared_bytes}"
            ));
        }

        let (machine, code) = (self.machine, self.modules[&module].code.clone());
        // SAFETY: the caller's promise.
        let mut block = unsafe { self.gather(&kernel, addresses, extra) }?;
        let mut uses = Vec::new();
        for parameter in kernel.parameters.iter().filter(|parameter| parameter.len() == 8) {
            let value = number(&block, parameter.start, 8);
            uses.push(value..value.saturating_add(1));
            if let Some(function) =
                (!self.is_cuda()).then(|| code.function_beside_variable(value)).flatten()
            {
                block[parameter.clone()].copy_from_slice(&function.to_le_bytes());
            }
        }
        let action = Box::new(move || {
            RUNNING_KERNELS.fetch_add(1, Ordering::SeqCst);
            let outcome = run(machine, &code, &name, &grid, &block);
            RUNNING_KERNELS.fetch_sub(1, Ordering::SeqCst);
            outcome
        });
        self.append(stream, Work { uses, module: Some(module), after: None, action: Some(action) })
    }
}

fn run(machine: &'static Machine, code: &Code, name: &str, grid: &Grid, block: &[u8]) -> Status {
    let stage = HANDLER_KERNELS.iter().position(|names| names.contains(&name));
    if let Some(stage) = stage {
        if *grid != Grid::SINGLE {
            violation!("`{name}` would run every constructor or destructor many times");
        }
        openmp::check_handler_array(machine, code, stage);
    }
    let parameters = code.image.kernels[name].parameters.iter();
    let words: Vec<_> = parameters.map(|p| number(block, p.start, p.len()) as u64).collect();
    openmp::check_launch(machine, code, name, grid, &words);
    if let Some(program) = &code.emulated {
        return engine::run(&**program, name, grid, block);
    }
    let Some(twin) = &code.twin else { violation!("`{name}` has neither PTX nor a twin") };
    if let Some(stage) = stage {
        twin.run_handlers(stage);
        return Ok(());
    }
    if twin.takes_grid(name) {
        return twin.run(name, grid, Arguments::Block(block));
    }
    if !openmp::is_from_llvm_23(&code.image) {
        return twin.run(name, &Grid::SINGLE, Arguments::Words(&words));
    }
    let addresses: Vec<_> = words.iter().map(std::ptr::from_ref).collect();
    twin.run(name, &Grid::SINGLE, Arguments::Words(&[addresses.as_ptr() as u64]))
}

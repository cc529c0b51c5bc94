//! What a kernel accepts, checked before the driver sees a launch so that the error can say why.

use std::any::Any;

use crate::image::spirv::{Signature, Value};
use crate::{Arguments, DeviceInfo, Error, ErrorKind, Launch, Result};

pub(crate) struct Contract {
    pub(crate) signature: Signature,
    pub(crate) max_group_items: u32,
    /// The local memory that the kernel declares.
    pub(crate) static_bytes: usize,
    /// What is left of a group's local memory for each parameter that points into it.
    max_shared_bytes: usize,
}

impl Contract {
    pub(crate) fn new(
        signature: Signature,
        device: &DeviceInfo,
        max_group_items: u32,
        static_bytes: usize,
    ) -> Self {
        let required = signature.required_group_size.map(items);
        let left = device.shared_memory_bytes.saturating_sub(static_bytes);
        Self {
            max_group_items: required.unwrap_or(max_group_items).min(device.max_group_items),
            static_bytes,
            max_shared_bytes: left / signature.local_count().max(1),
            signature,
        }
    }

    /// The group size that the kernel demands, or else the one that `suggest` gives.
    pub(crate) fn best_group_items(
        &self,
        shared_bytes: usize,
        suggest: impl FnOnce() -> Result<u32>,
    ) -> Result<u32> {
        self.check_shared(shared_bytes)?;
        match self.signature.required_group_size {
            Some(size) => Ok(items(size)),
            None => Ok(suggest()?.min(self.max_group_items).max(1)),
        }
    }

    pub(crate) fn check_arguments(&self, arguments: Arguments<'_>) -> Result<()> {
        self.signature.check(arguments)
    }

    /// Checks a launch, then calls `set` with the index and the value of each parameter.
    #[inline]
    pub(crate) fn bind(
        &self,
        launch: &Launch<'_>,
        set: impl FnMut(u32, Value<'_>) -> Result<()>,
    ) -> Result<()> {
        let size = launch.grid.group_size;
        if let Some(required) = self.signature.required_group_size.filter(|own| *own != size) {
            return Err(refusal(format!("needs groups of {required:?}, not {size:?}")));
        }
        let (asked, most) = (items(size), self.max_group_items);
        if asked > most {
            return Err(refusal(format!("allows {most} work-items in a group, not {asked}")));
        }
        self.check_shared(launch.grid.shared_bytes)?;
        self.signature.split(launch.arguments, launch.grid.shared_bytes, set)
    }

    fn check_shared(&self, bytes: usize) -> Result<()> {
        let most = self.max_shared_bytes;
        if bytes > most {
            let why = format!("has room for {most} bytes of dynamic shared memory, not {bytes}");
            return Err(refusal(why));
        }
        Ok(())
    }
}

fn refusal(why: String) -> Error {
    Error::new(ErrorKind::InvalidSize, format!("it {why}"))
}

fn items(size: [u32; 3]) -> u32 {
    size.into_iter().fold(1, u32::saturating_mul)
}

/// A backend's own kernel or marker behind the trait object.
pub(crate) fn own<T: Any>(object: &dyn Any) -> Result<&T> {
    let foreign = || Error::new(ErrorKind::InvalidArgument, "the object is of another platform");
    object.downcast_ref().ok_or_else(foreign)
}

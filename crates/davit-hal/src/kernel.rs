//! A kernel, and the arguments that it is launched with.

use std::any::Any;
use std::ops::Range;

use crate::Result;

/// An entry point. A backend recovers its own type from a launch by downcasting.
pub trait Kernel: Any + Send + Sync {
    /// The most work-items in a group of this kernel.
    fn max_group_items(&self) -> u32;

    /// The shared memory that a group uses before any dynamic shared memory.
    fn shared_bytes(&self) -> usize {
        0
    }

    /// The group size that keeps the device busiest, given this much dynamic shared memory.
    fn best_group_items(&self, shared_bytes: usize) -> Result<u32>;

    /// The size of a block of its arguments, without padding at the end, if that is known.
    fn argument_bytes(&self) -> Option<usize> {
        None
    }

    /// Where each parameter is in such a block, if that is known.
    fn parameters(&self) -> Option<&[Range<usize>]> {
        None
    }

    /// The most groups of this size that can run at once, on a device that has cooperative launches.
    fn max_cooperative_groups(&self, _group_items: u32, _shared_bytes: usize) -> Result<u32> {
        Ok(1)
    }

    /// Says why the arguments do not fit the parameters, as far as those are known. A queue asks
    /// before it holds a launch back, so that the mistake is reported where it was made.
    fn check_arguments(&self, _arguments: Arguments<'_>) -> Result<()> {
        Ok(())
    }
}

/// The values of a kernel's parameters.
#[derive(Clone, Copy, Debug)]
pub enum Arguments<'a> {
    /// All parameters, laid out as a C struct of them would be.
    Block(&'a [u8]),
    /// One 8-byte integer or address for each parameter. On the CPU device, a plain function (one
    /// that `DAVIT_KERNEL` did not define) is called once with these, whatever the grid.
    Words(&'a [u64]),
}

impl Arguments<'_> {
    /// Says why they do not fit parameters that have these ranges of an argument block.
    pub(crate) fn mismatch(self, parameters: &[Range<usize>]) -> Option<String> {
        let needed = parameters.iter().map(|parameter| parameter.end).max().unwrap_or(0);
        Some(match self {
            // A C struct of the parameters may end in padding, up to their largest alignment.
            Self::Block(block)
                if !(needed..=needed.next_multiple_of(16)).contains(&block.len()) =>
            {
                format!("its parameters take {needed} bytes, and {} were given", block.len())
            }
            Self::Words(words) if words.len() != parameters.len() => {
                format!("it has {} parameters, and {} were given", parameters.len(), words.len())
            }
            Self::Words(_) if parameters.iter().any(|parameter| parameter.len() > 8) => {
                "a parameter is larger than a word, so the arguments must be a block".into()
            }
            _ => return None,
        })
    }
}

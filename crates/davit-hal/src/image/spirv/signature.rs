//! A kernel's parameters, and the splitting of a launch's arguments among them.
//!
//! A block of arguments is laid out as a C struct of the parameters. A pointer to local memory
//! has no place in it: the driver points it at the launch's dynamic shared memory.

use std::ops::Range;
use std::sync::Arc;

use super::types::Layout;
use crate::{Arguments, Error, ErrorKind, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Passing {
    Address,
    Bytes,
    Local,
}

#[derive(Clone, Copy, Debug)]
struct Parameter {
    passing: Passing,
    offset: usize,
    bytes: usize,
}

/// What one parameter is set to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Value<'a> {
    /// A pointer to global or constant memory.
    Address(usize),
    /// A scalar, a vector or a struct.
    Bytes(&'a [u8]),
    /// This much local memory.
    Local(usize),
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Signature {
    /// Shared, since any number of entry points may name one function.
    parameters: Arc<Vec<Parameter>>,
    /// The places in a block of those that are given a value: all but pointers to local memory.
    valued: Arc<Vec<Range<usize>>>,
    /// Where the last parameter ends in a block, and where the padding after it does.
    end: usize,
    padded_end: usize,
    align: usize,
    /// Why the kernel cannot be launched, if it cannot.
    obstacle: Option<String>,
    /// The only group size that the kernel was compiled for.
    pub(crate) required_group_size: Option<[u32; 3]>,
}

impl Signature {
    /// Of a kernel of which only the number of parameters is known.
    pub(crate) fn of_words(count: u32) -> Self {
        let mut signature = Self::default();
        (0..count).for_each(|_| signature.push(Passing::Address, Some(Layout::POINTER)));
        signature
    }

    pub(super) fn push(&mut self, passing: Passing, layout: Option<Layout>) {
        if self.try_push(passing, layout).is_none() {
            let number = self.parameters.len() + 1;
            self.obstacle.get_or_insert_with(|| {
                format!("its parameter {number} is an image, a sampler or of another opaque type")
            });
        }
    }

    fn try_push(&mut self, passing: Passing, layout: Option<Layout>) -> Option<()> {
        let Layout { bytes, align } = layout?;
        let offset = self.end.checked_next_multiple_of(align)?;
        self.end = offset.checked_add(bytes)?;
        self.align = self.align.max(align);
        self.padded_end = self.end.checked_next_multiple_of(self.align)?;
        Arc::make_mut(&mut self.parameters).push(Parameter { passing, offset, bytes });
        if passing != Passing::Local {
            Arc::make_mut(&mut self.valued).push(offset..self.end);
        }
        Some(())
    }

    pub(crate) fn valued(&self) -> &[Range<usize>] {
        &self.valued
    }

    pub(crate) fn block_bytes(&self) -> usize {
        self.end
    }

    /// How many parameters point to local memory.
    pub(crate) fn local_count(&self) -> usize {
        self.parameters.iter().filter(|parameter| parameter.passing == Passing::Local).count()
    }

    /// Calls `set` with the index and the value of each parameter, unless the arguments do not fit.
    #[inline]
    pub(crate) fn split(
        &self,
        arguments: Arguments<'_>,
        shared_bytes: usize,
        mut set: impl FnMut(u32, Value<'_>) -> Result<()>,
    ) -> Result<()> {
        self.check(arguments)?;
        let mut position = 0;
        for (index, parameter) in (0..).zip(&*self.parameters) {
            if parameter.passing == Passing::Local {
                // Drivers refuse a size of 0.
                set(index, Value::Local(shared_bytes.max(1)))?;
                continue;
            }
            let word;
            let bytes = match arguments {
                Arguments::Block(block) => &block[parameter.offset..][..parameter.bytes],
                Arguments::Words(words) => {
                    word = words[position].to_le_bytes();
                    &word[..parameter.bytes]
                }
            };
            position += 1;
            match (parameter.passing, bytes.try_into()) {
                (Passing::Address, Ok(address)) => {
                    set(index, Value::Address(usize::from_le_bytes(address)))?;
                }
                _ => set(index, Value::Bytes(bytes))?,
            }
        }
        Ok(())
    }

    pub(crate) fn check(&self, arguments: Arguments<'_>) -> Result<()> {
        if let Some(obstacle) = &self.obstacle {
            return Err(Error::new(ErrorKind::Unsupported, obstacle));
        }
        let passed = || self.parameters.iter().filter(|p| p.passing != Passing::Local);
        let mismatch = match arguments {
            Arguments::Block(block) if !(self.end..=self.padded_end).contains(&block.len()) => {
                format!("takes {} bytes of arguments, not {}", self.padded_end, block.len())
            }
            Arguments::Words(words) if words.len() != passed().count() => {
                format!("takes {} arguments, not {}", passed().count(), words.len())
            }
            Arguments::Words(_) if let Some(wide) = passed().find(|p| p.bytes > 8) => {
                format!("has a parameter of {} bytes, which a word cannot hold", wide.bytes)
            }
            _ => return Ok(()),
        };
        Err(Error::new(ErrorKind::InvalidSize, format!("it {mismatch}")))
    }
}

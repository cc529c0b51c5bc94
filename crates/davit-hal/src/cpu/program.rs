//! CPU images: shared objects that the system loader opens from memory, once for each device.

use std::any::Any;
use std::collections::HashMap;
use std::ffi::{CStr, c_void};
use std::ops::Range;
use std::sync::Arc;

use davit_process::lock::{Rank, may_enter};

use super::image_file::ImageFile;
use super::{grid, x86_64};
use crate::image::elf;
use crate::{
    Arguments, Error, ErrorKind, Kernel, Launch, Program, Result, StagedImage, Symbol, SymbolKind,
};

pub(super) const MAX_GROUP_ITEMS: u32 = 1024;

struct CpuProgram {
    handle: usize,
    load_bias: usize,
    /// Looked up here rather than by `dlsym`, which would search the image's dependencies too.
    exports: Arc<HashMap<Box<[u8]>, Symbol>>,
}

/// An image in a file, of which the system loader makes one copy however often it is opened.
pub(super) struct CpuImage {
    file: ImageFile,
    exports: Arc<HashMap<Box<[u8]>, Symbol>>,
}

impl CpuImage {
    pub(super) fn new(image: &[u8]) -> Result<Self> {
        let exports = elf::exports(image)?.into();
        let file = ImageFile::new(image).map_err(|cause| {
            Error::new(ErrorKind::Backend, format!("cannot hold the image in memory: {cause}"))
        })?;
        Ok(Self { file, exports })
    }
}

impl StagedImage for CpuImage {
    unsafe fn load(&self) -> Result<Box<dyn Program>> {
        may_enter(Rank::Loader);
        let (path, exports) = (self.file.path(), Arc::clone(&self.exports));
        // SAFETY: the caller answers for the constructors. The loader's message lasts until its
        // next call on this thread, and a link map begins with the load bias.
        unsafe {
            let handle = libc::dlopen(path.as_ptr(), libc::RTLD_NOW | libc::RTLD_LOCAL);
            if handle.is_null() {
                let cause = CStr::from_ptr(libc::dlerror()).to_string_lossy();
                let cause = cause.replace(&format!("{}: ", path.to_string_lossy()), "");
                let message = format!("the system loader refused the image: {cause}");
                return Err(Error::new(ErrorKind::BuildFailed, message));
            }
            let mut link_map: *const usize = std::ptr::null();
            libc::dlinfo(handle, libc::RTLD_DI_LINKMAP, (&raw mut link_map).cast());
            Ok(Box::new(CpuProgram { handle: handle as usize, load_bias: *link_map, exports }))
        }
    }
}

impl Drop for CpuProgram {
    fn drop(&mut self) {
        may_enter(Rank::Loader);
        // SAFETY: a program is dropped after its kernels, once no work uses it.
        unsafe { libc::dlclose(self.handle as *mut c_void) };
    }
}

impl CpuProgram {
    /// Lays out the sizes and alignments that `DAVIT_KERNEL` lists, up to a pair of zeros.
    fn parameters(&self, kernel: &str) -> Result<Option<Vec<Range<usize>>>> {
        let Some(list) = self.symbol(&format!("__davit_parameters_{kernel}"))? else {
            return Ok(None);
        };
        let pairs = (0..list.bytes / size_of::<[u32; 2]>()).map(|index| {
            // SAFETY: the variable is loaded, and the pair is within its size.
            unsafe { (list.address as *const [u32; 2]).add(index).read_unaligned() }
        });
        let ranges =
            pairs.take_while(|[_, align]| *align > 0).scan(0_usize, |end, [bytes, align]| {
                let start = end.next_multiple_of(align as usize);
                *end = start + bytes as usize;
                Some(start..*end)
            });
        Ok(Some(ranges.collect()))
    }
}

impl Program for CpuProgram {
    fn kernel(&self, name: &str) -> Result<Option<Box<dyn Kernel>>> {
        let function = self.symbol(name)?.filter(|symbol| symbol.kind == SymbolKind::Function);
        let declared = self.symbol(&format!("__davit_argument_bytes_{name}"))?;
        let declared = declared.filter(|symbol| symbol.bytes == size_of::<usize>());
        // SAFETY: the variable is loaded, and has this size.
        let argument_bytes =
            declared.map(|s| unsafe { (s.address as *const usize).read_unaligned() });
        let row = self.symbol(&format!("__davit_row_{name}"))?;
        let row = row.filter(|row| row.kind == SymbolKind::Function && argument_bytes.is_some());
        let entry = function.map(|function| row.unwrap_or(function).address);
        let parameters = self.parameters(name)?;
        Ok(entry.map(|entry| Box::new(CpuKernel { entry, argument_bytes, parameters }) as _))
    }

    fn symbol(&self, name: &str) -> Result<Option<Symbol>> {
        let export = self.exports.get(name.as_bytes());
        Ok(export.map(|s| Symbol { address: s.address.wrapping_add(self.load_bias), ..*s }))
    }
}

struct CpuKernel {
    entry: usize,
    /// The size of its parameters without trailing padding, if `DAVIT_KERNEL` defined it.
    argument_bytes: Option<usize>,
    parameters: Option<Vec<Range<usize>>>,
}

fn block_of<'a>(arguments: Arguments<'a>) -> &'a [u8] {
    match arguments {
        Arguments::Block(block) => block,
        // SAFETY: words have no padding, and any byte is a valid `u8`.
        Arguments::Words(words) => unsafe { words.align_to().1 },
    }
}

impl Kernel for CpuKernel {
    fn max_group_items(&self) -> u32 {
        MAX_GROUP_ITEMS
    }

    fn best_group_items(&self, _: usize) -> Result<u32> {
        // Enough to spread the cost of starting a group, and few enough to keep every core fed.
        Ok(64)
    }

    fn argument_bytes(&self) -> Option<usize> {
        self.argument_bytes
    }

    fn parameters(&self) -> Option<&[Range<usize>]> {
        self.parameters.as_deref()
    }

    fn max_cooperative_groups(&self, _: u32, _: usize) -> Result<u32> {
        Ok(davit_process::pool::width())
    }

    fn check_arguments(&self, arguments: Arguments<'_>) -> Result<()> {
        const MAX_PADDED_TO: usize = 64;
        let given = block_of(arguments).len();
        match self.argument_bytes {
            Some(bytes) if given < bytes || given > bytes.next_multiple_of(MAX_PADDED_TO) => {
                let message = format!("the kernel takes {bytes} bytes of arguments, not {given}");
                Err(Error::new(ErrorKind::InvalidArgument, message))
            }
            _ => Ok(()),
        }
    }
}

/// # Safety
/// The kernel is sound on the arguments.
#[inline]
pub(super) unsafe fn run(launch: &Launch<'_>) -> Result<()> {
    let Some(kernel) = (launch.kernel as &dyn Any).downcast_ref::<CpuKernel>() else {
        return Err(Error::new(ErrorKind::InvalidArgument, "the kernel is not a CPU kernel"));
    };
    // SAFETY: the caller's promise.
    unsafe {
        match launch.arguments {
            Arguments::Words(words) if kernel.argument_bytes.is_none() => {
                x86_64::call(kernel.entry, words);
                Ok(())
            }
            _ => run_on_grid(kernel, launch),
        }
    }
}

/// # Safety
/// The kernel follows the convention of [`grid`], and is sound on the arguments.
#[inline(never)]
unsafe fn run_on_grid(kernel: &CpuKernel, launch: &Launch<'_>) -> Result<()> {
    kernel.check_arguments(launch.arguments)?;
    // SAFETY: the caller's promise.
    unsafe { grid::run(kernel.entry, launch.grid, block_of(launch.arguments)) }
}

//! The host's own cores as devices. Each device has its own memory and its own copy of every
//! image, so a program that forgets a transfer is as wrong here as on a GPU.

mod copy;
mod grid;
mod image_file;
mod machine;
mod memory;
mod program;
mod stack;
mod x86_64;

use std::any::Any;
use std::sync::OnceLock;

use davit_process::setting::DAVIT_CPU_DEVICES;

pub(crate) use machine::memory_bytes;

use crate::image::{self, Format};
use crate::{
    Backend, Capabilities, Command, Device, DeviceInfo, Error, ErrorKind, MemoryKind, Platform,
    Program, Result, StagedImage, Stream,
};

pub(crate) struct CpuPlatform;

impl Platform for CpuPlatform {
    fn backend(&self) -> Backend {
        Backend::Cpu
    }

    fn capabilities(&self) -> &'static Capabilities {
        &Capabilities {
            image_target: "x86-64 CPUs",
            runs_host_code: true,
            ends_in_exit_handler: false,
            ..Capabilities::GPU
        }
    }

    fn recognizes(&self, image: &[u8]) -> bool {
        Format::of(image) == Format::Elf(x86_64::ELF_MACHINE)
    }

    fn discover(&self) -> Result<Vec<Box<dyn Device>>> {
        let count = DAVIT_CPU_DEVICES.try_get()?;
        Ok((0..count.unwrap_or_else(|| DAVIT_CPU_DEVICES.default())).map(device).collect())
    }
}

pub(crate) fn device(index: usize) -> Box<dyn Device> {
    Box::new(CpuDevice {
        index,
        is_watched: davit_process::sanitizer::watches_heap(),
        info: OnceLock::new(),
    })
}

struct CpuDevice {
    index: usize,
    /// Whether a checker watches the heap, so that each allocation must be one of `malloc`'s.
    is_watched: bool,
    /// Gathered on request: most programs never ask, and it reads files.
    info: OnceLock<DeviceInfo>,
}

impl Device for CpuDevice {
    fn free_bytes(&self) -> Result<Option<usize>> {
        Ok(machine::free_bytes())
    }

    fn info(&self) -> &DeviceInfo {
        self.info.get_or_init(|| machine::describe(self.index))
    }

    fn memory_bytes(&self) -> usize {
        machine::memory_bytes()
    }

    fn guards_allocations(&self) -> bool {
        self.is_watched
    }

    fn fences_allocations(&self) -> bool {
        true
    }

    fn is_unmapped(&self, address: usize) -> bool {
        memory::is_unmapped(address)
    }

    fn allocate(&self, _: MemoryKind, bytes: usize, align: usize) -> Result<usize> {
        memory::allocate(bytes, align, self.is_watched)
    }

    unsafe fn free(&self, _: MemoryKind, address: usize, bytes: usize, _: usize) {
        // SAFETY: the caller passes the values of a live allocation.
        unsafe { memory::free(address, bytes, self.is_watched) }
    }

    unsafe fn register_host(&self, address: usize, _: usize) -> Result<usize> {
        Ok(address)
    }

    unsafe fn unregister_host(&self, _: usize) -> Result<()> {
        Ok(())
    }

    fn reaches(&self, peer: &dyn Device) -> bool {
        (peer as &dyn Any).is::<Self>()
    }

    fn check_image(&self, image: &[u8]) -> Result<()> {
        let kind = match Format::of(image) {
            Format::Elf(x86_64::ELF_MACHINE) => return image::shared_object::check(image),
            Format::Unknown => ErrorKind::InvalidImage,
            _ => ErrorKind::IncompatibleImage,
        };
        Err(Error::new(kind, format!("the image is {}", image::describe(image))))
    }

    unsafe fn load(&self, image: &[u8]) -> Result<Box<dyn Program>> {
        // SAFETY: the caller answers for the image's constructors.
        unsafe { program::CpuImage::new(image)?.load() }
    }

    fn stage(&self, image: &[u8]) -> Result<Option<Box<dyn StagedImage>>> {
        Ok(Some(Box::new(program::CpuImage::new(image)?)))
    }

    #[inline]
    unsafe fn execute(&self, command: &Command<'_>) -> Result<()> {
        // SAFETY: the caller answers for the ranges and the kernel.
        unsafe {
            match *command {
                Command::Copy(transfer) => copy::copy(transfer),
                Command::CopyStrided(transfer) => copy::copy_strided(transfer),
                Command::Fill { to, bytes, pattern } => copy::fill(to, bytes, pattern),
                Command::Launch(ref launch) => return program::run(launch),
            }
        }
        Ok(())
    }

    fn create_stream(&self) -> Result<Option<Box<dyn Stream>>> {
        Ok(None)
    }
}

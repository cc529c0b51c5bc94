//! Devices, and the blocking operations on raw addresses that language runtimes build on.

mod native;
mod platform;
mod pool;

use std::fmt;

use davit_hal::{Capabilities, Command};
use davit_process::lock::{Mutex, Rank, may_enter};
pub use platform::{Platform, devices, platforms};
pub use pool::Allocation;
use pool::Pool;

use crate::server_thread::on_server_thread;
use crate::{DeviceInfo, Direction, Error, ErrorKind, Result, StridedTransfer, Transfer};

/// A processor with memory of its own. The handle is free to copy and valid for the whole process.
#[derive(Clone, Copy)]
pub struct Device(&'static Shared);

struct Shared {
    platform: &'static Platform,
    backend: Box<dyn davit_hal::Device>,
    pool: Pool,
    /// What [`Limit::Heap`](crate::Limit::Heap) was last set to.
    heap_bytes: Mutex<Option<usize>>,
}

impl Device {
    fn new(platform: &'static Platform, backend: Box<dyn davit_hal::Device>) -> Self {
        let pool = Pool::new(platform.capabilities());
        Self(Box::leak(Box::new(Shared { platform, backend, pool, heap_bytes: Mutex::default() })))
    }

    /// The backend, for asking it facts.
    #[inline]
    pub(crate) fn backend(self) -> &'static dyn davit_hal::Device {
        &*self.0.backend
    }

    /// The backend, for a call that reaches the driver and so may wait for running kernels.
    #[inline]
    #[track_caller]
    pub(crate) fn driver(self) -> &'static dyn davit_hal::Device {
        may_enter(Rank::Driver);
        self.backend()
    }

    fn pool(self) -> &'static Pool {
        &self.0.pool
    }

    /// The platform that it belongs to.
    pub fn platform(self) -> &'static Platform {
        self.0.platform
    }

    /// Its properties.
    pub fn info(self) -> &'static DeviceInfo {
        self.backend().info()
    }

    /// What it can do, for davit's own runtimes. Unlike `info`, this costs nothing.
    #[doc(hidden)]
    pub fn capabilities(self) -> &'static Capabilities {
        self.0.platform.capabilities()
    }

    /// Whether a tool keeps its memory and runs its code in another process.
    #[doc(hidden)]
    pub fn is_isolated(self) -> bool {
        self.backend().is_isolated()
    }

    /// Whether it should be used only for a module that has no host code.
    #[doc(hidden)]
    pub fn is_last_resort(self) -> bool {
        self.backend().is_last_resort()
    }

    /// Whether it watches the bounds of each allocation, which must then hold only one object.
    #[doc(hidden)]
    pub fn guards_allocations(self) -> bool {
        self.backend().guards_allocations()
    }

    /// Lets kernels follow any pointer of the host process, if they can be made to. Says whether they can.
    ///
    /// # Safety
    /// From now on kernels are sound on the host's memory too.
    #[doc(hidden)]
    pub unsafe fn open_host_memory(self) -> bool {
        // SAFETY: the caller answers for the kernels.
        unsafe { self.backend().open_host_memory() }
    }

    /// Whether work that this thread waits for could queue behind a kernel that waits for this thread.
    #[inline]
    pub(crate) fn is_held_up(self) -> bool {
        !self.capabilities().runs_host_code && on_server_thread() && self.backend().shares_engines()
    }

    /// Carries out a copy or a fill.
    ///
    /// # Safety
    /// Every range in it is valid.
    #[inline]
    unsafe fn transfer(self, command: &Command<'_>) -> Result<()> {
        // SAFETY: the caller vouches for the ranges.
        unsafe {
            if self.is_held_up() {
                self.driver().execute_beside_kernels(command)
            } else {
                self.driver().execute(command)
            }
        }
    }

    /// Makes several copies in order, and waits for all.
    ///
    /// # Safety
    /// As for [`copy_raw`](Self::copy_raw), for every copy and until this returns.
    #[doc(hidden)]
    pub unsafe fn copy_all_raw(self, transfers: impl Iterator<Item = Transfer>) -> Result<()> {
        // SAFETY: the caller vouches for the ranges, and none is empty.
        unsafe { self.backend().copy_all(&mut transfers.filter(|transfer| transfer.bytes > 0)) }
    }

    /// Copies between raw addresses and waits. It is not ordered against any queue.
    ///
    /// # Safety
    /// Both ranges are valid memory of the sides that the direction names, and nothing else
    /// touches the destination or writes the source meanwhile.
    #[inline]
    pub unsafe fn copy_raw(self, transfer: &Transfer) -> Result<()> {
        if transfer.bytes == 0 {
            return Ok(());
        }
        // SAFETY: the caller keeps both ranges valid and to itself until the copy is over.
        unsafe { self.transfer(&Command::Copy(transfer)) }
    }

    /// Copies a box of rows between raw addresses and waits.
    ///
    /// # Safety
    /// As for [`copy_raw`](Self::copy_raw), for every row.
    pub unsafe fn copy_strided_raw(self, transfer: &StridedTransfer) -> Result<()> {
        if transfer.row.bytes == 0 || transfer.counts.contains(&0) {
            return Ok(());
        }
        // SAFETY: the caller keeps every row valid and to itself until the copy is over.
        unsafe { self.transfer(&Command::CopyStrided(transfer)) }
    }

    /// Copies from another device's memory to this one's and waits, by way of the host if the
    /// devices cannot reach each other.
    ///
    /// # Safety
    /// As for [`copy_raw`](Self::copy_raw).
    pub unsafe fn copy_from_peer_raw(
        self,
        to: usize,
        peer: Self,
        from: usize,
        bytes: usize,
    ) -> Result<()> {
        const STAGING_BYTES: usize = 16 << 20;
        if self == peer || self.backend().reaches(peer.backend()) {
            // SAFETY: the caller vouches for both ranges, and this device can reach the peer's.
            return unsafe {
                self.copy_raw(&Transfer { direction: Direction::OnDevice, to, from, bytes })
            };
        }
        let mut staging = vec![0u8; bytes.min(STAGING_BYTES)];
        let host = staging.as_mut_ptr() as usize;
        for at in (0..bytes).step_by(STAGING_BYTES) {
            let bytes = STAGING_BYTES.min(bytes - at);
            // SAFETY: each piece lies within the caller's ranges, and fits the staging buffer.
            unsafe {
                peer.copy_raw(&Transfer {
                    direction: Direction::ToHost,
                    to: host,
                    from: from + at,
                    bytes,
                })?;
                self.copy_raw(&Transfer {
                    direction: Direction::ToDevice,
                    to: to + at,
                    from: host,
                    bytes,
                })?;
            }
        }
        Ok(())
    }

    /// Repeats a pattern over `bytes` at a raw address and waits.
    ///
    /// # Safety
    /// The range is valid memory of this device, which nothing else touches meanwhile.
    pub unsafe fn fill_raw(self, to: usize, bytes: usize, pattern: &[u8]) -> Result<()> {
        check_fill(bytes, pattern)?;
        if bytes == 0 {
            return Ok(());
        }
        // SAFETY: the caller vouches for the range, and the pattern divides it.
        unsafe { self.transfer(&Command::Fill { to, bytes, pattern }) }
    }
}

pub(crate) fn check_fill(bytes: usize, pattern: &[u8]) -> Result<()> {
    if pattern.is_empty() || !bytes.is_multiple_of(pattern.len()) {
        let message = format!("cannot fill {bytes} bytes with a pattern of {}", pattern.len());
        return Err(Error::new(ErrorKind::InvalidSize, message));
    }
    Ok(())
}

impl PartialEq for Device {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self.0, other.0)
    }
}

impl Eq for Device {}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Device").field(&self.info().uid).finish()
    }
}

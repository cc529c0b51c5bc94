//! Devices, and the blocking operations on raw addresses that language runtimes build on.

use std::any::Any;
use std::fmt;

use davit_hal::{Capabilities, Command};

use crate::memory::Pool;
use crate::{DeviceInfo, Direction, Error, ErrorKind, Platform, Result, StridedTransfer, Transfer};

/// A processor with memory of its own. The handle is free to copy and valid for the whole process.
#[derive(Clone, Copy)]
pub struct Device(&'static Shared);

struct Shared {
    platform: &'static Platform,
    backend: Box<dyn davit_hal::Device>,
    pool: Pool,
}

impl Device {
    pub(crate) fn new(platform: &'static Platform, backend: Box<dyn davit_hal::Device>) -> Self {
        let pool = Pool::new(platform.backend());
        Self(Box::leak(Box::new(Shared { platform, backend, pool })))
    }

    #[inline]
    pub(crate) fn backend(self) -> &'static dyn davit_hal::Device {
        &*self.0.backend
    }

    pub(crate) fn pool(self) -> &'static Pool {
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

    /// Whether a tool keeps its memory and runs its host code in another process.
    #[doc(hidden)]
    pub fn is_isolated(self) -> bool {
        self.backend().is_isolated()
    }

    /// As [`copy_raw`](Self::copy_raw), with a label for a tool's layer.
    ///
    /// # Safety
    /// As for `copy_raw`, and as the label's type says.
    #[doc(hidden)]
    pub unsafe fn copy_labelled(self, transfer: &Transfer, label: &dyn Any) -> Result<()> {
        if transfer.bytes == 0 {
            return Ok(());
        }
        // SAFETY: the caller vouches for both ranges and for the label.
        unsafe { self.backend().execute_labelled(&Command::Copy(transfer), label) }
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
        // SAFETY: the caller's promise.
        unsafe { self.backend().execute(&Command::Copy(transfer)) }
    }

    /// Copies a box of rows between raw addresses and waits.
    ///
    /// # Safety
    /// As for [`copy_raw`](Self::copy_raw), for every row.
    pub unsafe fn copy_strided_raw(self, transfer: &StridedTransfer) -> Result<()> {
        if transfer.row.bytes == 0 || transfer.counts.contains(&0) {
            return Ok(());
        }
        // SAFETY: the caller's promise.
        unsafe { self.backend().execute(&Command::CopyStrided(transfer)) }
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
        const STAGE_BYTES: usize = 16 << 20;
        if self == peer || self.backend().reaches(peer.backend()) {
            // SAFETY: the caller's promise.
            return unsafe {
                self.copy_raw(&Transfer { direction: Direction::OnDevice, to, from, bytes })
            };
        }
        let mut stage = vec![0u8; bytes.min(STAGE_BYTES)];
        let host = stage.as_mut_ptr() as usize;
        for at in (0..bytes).step_by(STAGE_BYTES) {
            let bytes = STAGE_BYTES.min(bytes - at);
            // SAFETY: the caller's promise, and the stage holds one piece.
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
        // SAFETY: the caller's promise.
        unsafe { self.backend().execute(&Command::Fill { to, bytes, pattern }) }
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

//! The hooks of plain loads and stores, which an image's imports are bound to directly. Each site
//! remembers the page that it is working on, so that its next access there takes a few dozen instructions.

use std::arch::naked_asm;
use std::cell::UnsafeCell;
use std::ops::Range;
use std::sync::atomic::AtomicU64;

use davit_check::device_side::bind_others;
use davit_check::hooks::How;
use davit_race::{View, Window, WindowKey};

use super::on_access;
use crate::poison::{POISON, WORD};

pub(super) const SITES: usize = 1 << 9;

/// Pieces of memory, of the size that a site accesses, for which only the detector's cells need a look.
#[derive(Clone, Copy)]
#[repr(align(64))]
struct Lane {
    /// 0 if it is closed.
    site: usize,
    start: usize,
    pieces: usize,
    lists: [*const AtomicU64; 3],
    key: WindowKey,
}

/// All that the quick way reads. It is thread-local, so the hooks find it with no load.
pub(super) struct Quick {
    lanes: [Lane; SITES],
    open: [u16; SITES],
    open_count: usize,
    /// The running strand's.
    pub view: View,
    /// The running thread's own frames.
    pub frames: Range<usize>,
    /// How many more accesses the running thread may make before others get a turn.
    pub turn: u32,
}

thread_local! {
    // SAFETY: all zeros are valid for it, and close every lane.
    static QUICK: UnsafeCell<Quick> = const { UnsafeCell::new(unsafe { std::mem::zeroed() }) };
}

/// # Safety
/// No other result of this is in use on the thread.
#[inline(always)]
pub(super) unsafe fn state<'a>() -> &'a mut Quick {
    // SAFETY: it lives as long as the thread, and the caller has the only reference.
    unsafe { &mut *QUICK.with(UnsafeCell::get) }
}

#[inline(always)]
pub(super) fn slot(site: usize) -> usize {
    site / 4 % SITES
}

impl Quick {
    /// # Safety
    /// The addresses are readable, and the window's cells stay, until `close_lanes` is called. The site's
    /// accesses have this many bytes.
    pub unsafe fn open_lane(
        &mut self,
        site: usize,
        addresses: Range<usize>,
        bytes: usize,
        window: &Window<'_>,
    ) {
        let lane = &mut self.lanes[slot(site)];
        if lane.site == 0 {
            self.open[self.open_count] = slot(site) as u16;
            self.open_count += 1;
        }
        let pieces = (addresses.len() >> bytes.ilog2()).min(window.lists[0].len());
        let lists = window.lists.map(<[_]>::as_ptr);
        *lane = Lane { site, start: addresses.start, pieces, lists, key: window.key };
    }

    pub fn close_lanes(&mut self) {
        let open = &self.open[..std::mem::take(&mut self.open_count)];
        open.iter().for_each(|&slot| self.lanes[usize::from(slot)].site = 0);
    }
}

extern "C" fn access<const BYTES: usize, const IS_WRITE: bool>(address: usize, site: usize) {
    // SAFETY: no hook comes from within another, and this one is done with it before it calls out.
    let Quick { lanes, view, frames, turn, .. } = unsafe { state() };
    let lane = &lanes[slot(site)];
    // An address that is not a whole number of pieces away gets high bits.
    let piece = address.wrapping_sub(lane.start).rotate_right(BYTES.ilog2());
    // SAFETY: these are used only for a piece of an open lane, for which `open_lane` was promised both.
    let (is_poison, cell) = unsafe {
        let is_poison = || (address as *const [u8; WORD]).read() == POISON;
        (is_poison, |list: usize| &*lane.lists[list].add(piece))
    };
    if lane.site == site
        && piece < lane.pieces
        && *turn > 1
        && (IS_WRITE || BYTES < WORD || !is_poison())
        && view.try_access(&lane.key, IS_WRITE, cell)
    {
        *turn -= 1;
    } else if !frames.contains(&address) {
        on_access(address, BYTES, site, if IS_WRITE { How::WRITE } else { How::READ });
    }
}

/// Passes on the address that it returns to.
#[unsafe(naked)]
extern "C" fn hook<const BYTES: usize, const IS_WRITE: bool>(address: usize) {
    naked_asm!("mov rsi, [rsp]", "jmp {access}", access = sym access::<BYTES, IS_WRITE>)
}

pub(crate) fn bind(image: &mut [u8]) {
    bind_others(image, |name| {
        let hook = match name.to_str().ok()?.strip_prefix("__tsan_")? {
            "read1" => hook::<1, false>,
            "read2" => hook::<2, false>,
            "read4" => hook::<4, false>,
            "read8" => hook::<8, false>,
            "write1" => hook::<1, true>,
            "write2" => hook::<2, true>,
            "write4" => hook::<4, true>,
            "write8" => hook::<8, true>,
            _ => return None,
        };
        Some(hook as usize)
    });
}

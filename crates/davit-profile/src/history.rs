//! What was last copied to or from each range of memory, so that a wasted copy can be recognized.
//!
//! It is a set-associative cache of fixed size that threads share without a lock. Forgetting a range can only hide
//! waste; a race on one range can misjudge one copy.
#![forbid(unsafe_code)]

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

const SLOTS: usize = 1 << 17;
const WAYS: usize = 4;

// The bits of a range's state.
/// The last copy was to the device.
const WAS_SENT: u64 = 1;
/// The last copy was to the host.
const WAS_FETCHED: u64 = 2;
/// When it was last read back, the device's copy was no longer what had been copied.
const IS_OVERWRITTEN: u64 = 4;
const WAS_RELEASED: u64 = 8;
/// The bits from this one up count the copies to the device.
const ONE_SEND: u64 = 16;

// Where the two times lie in a range's `ticks`.
const FETCH_SHIFT: u32 = 0;
const RELEASE_SHIFT: u32 = 32;

/// Each slot is a key, or 0, and the words of its [`Range`].
pub(crate) struct History(&'static [[AtomicU64; 4]]);

/// Identifies a range on a device; never 0.
#[inline]
pub(crate) fn range_key(device: usize, address: usize, bytes: usize) -> u64 {
    let mixed = u128::from(address as u64 ^ 0x2d35_8dcc_aa6c_78a5)
        * u128::from((bytes ^ device << 48) as u64 ^ 0x9e37_79b9_7f4a_7c15);
    (mixed as u64 ^ (mixed >> 64) as u64) | 1 << 63
}

pub(crate) struct Range<'a> {
    hash: &'a AtomicU64,
    state: &'a AtomicU64,
    /// Of the last useful fetch and the last release, as two `f32`.
    ticks: &'a AtomicU64,
}

/// How a copy to the device relates to the copy before it.
pub(crate) enum Send {
    First,
    /// The device had other bytes.
    Changed,
    /// It repeats the last copy to the device.
    AsSent,
    /// It undoes the last copy to the host, which took this long, and was needless too.
    AsFetched {
        ticks: u64,
    },
}

/// How a copy to the host relates to the copy before it.
pub(crate) enum Fetch {
    New,
    AsSent,
    AsBefore,
}

impl History {
    pub fn new() -> Self {
        Self(crate::store::zeroed_words(4 * SLOTS).as_chunks().0)
    }

    #[inline]
    fn ways(&self, key: u64) -> &[[AtomicU64; 4]] {
        &self.0[(key as usize % (SLOTS / WAYS)) * WAYS..][..WAYS]
    }

    #[inline]
    pub fn find(&self, key: u64) -> Option<Range<'_>> {
        let [_, hash, state, ticks] = self.ways(key).iter().find(|s| s[0].load(Relaxed) == key)?;
        Some(Range { hash, state, ticks })
    }

    /// Finds a range, or evicts another for it.
    #[inline]
    pub fn range(&self, key: u64) -> Range<'_> {
        self.find(key).unwrap_or_else(|| self.admit(key))
    }

    #[cold]
    fn admit(&self, key: u64) -> Range<'_> {
        let ways = self.ways(key);
        let free = ways.iter().find(|slot| slot[0].load(Relaxed) == 0);
        let [owner, hash, state, ticks] = free.unwrap_or(&ways[(key >> 32) as usize % WAYS]);
        owner.store(key, Relaxed);
        state.store(0, Relaxed);
        ticks.store(0, Relaxed);
        Range { hash, state, ticks }
    }
}

impl Range<'_> {
    /// Whether the device's copy should be read back: after the 1st, 2nd, 4th, 8th... copy to it.
    #[inline]
    pub fn is_due_for_read_back(&self) -> bool {
        (self.state.load(Relaxed) / ONE_SEND).is_power_of_two()
    }

    /// Whether the storage that the last copy reached is still there.
    pub fn is_held(&self) -> bool {
        self.state.load(Relaxed) & WAS_RELEASED == 0
    }

    /// Notes what the device holds. Sending old bytes over a kernel's changes is no waste.
    pub fn saw_on_device(&self, hash: u64) {
        let state = self.state.load(Relaxed);
        let was_copied = state & (WAS_SENT | WAS_FETCHED) != 0;
        let flag = if was_copied && self.hash.load(Relaxed) != hash { IS_OVERWRITTEN } else { 0 };
        self.state.store(state & !IS_OVERWRITTEN | flag, Relaxed);
    }

    /// Notes a copy to the device.
    #[inline]
    pub fn send(&self, hash: u64) -> Send {
        let state = self.state.load(Relaxed);
        let is_same = self.replace_hash(hash) && state & IS_OVERWRITTEN == 0;
        self.state.store((state & !WAS_FETCHED | WAS_SENT) + ONE_SEND, Relaxed);
        match state & (WAS_SENT | WAS_FETCHED) {
            0 => Send::First,
            _ if !is_same => Send::Changed,
            WAS_SENT => Send::AsSent,
            _ => Send::AsFetched { ticks: self.ticks(FETCH_SHIFT) },
        }
    }

    /// The hash of what the last copy brought to the host, if that is where it went.
    pub fn last_fetched(&self) -> Option<u64> {
        (self.state.load(Relaxed) & WAS_FETCHED != 0).then(|| self.hash.load(Relaxed))
    }

    /// The hash of the host's bytes as of the last copy, if there was one.
    pub fn last_copied(&self) -> Option<u64> {
        (self.state.load(Relaxed) & (WAS_SENT | WAS_FETCHED) != 0).then(|| self.hash.load(Relaxed))
    }

    /// Notes that a copy to the host of an overlapping range has flipped these bits of this one's
    /// hash. If the host had changed it before that, the hashes go on differing.
    pub fn fetch_part(&self, flipped: u64, ticks: u64) {
        if let Some(hash) = self.last_copied() {
            self.fetch(hash ^ flipped, ticks);
        }
    }

    /// Notes a copy to the host.
    #[inline]
    pub fn fetch(&self, hash: u64, ticks: u64) -> Fetch {
        let state = self.state.load(Relaxed);
        let is_same = self.replace_hash(hash);
        if is_same && state & WAS_SENT != 0 {
            return Fetch::AsSent;
        }
        if is_same && state & WAS_FETCHED != 0 {
            return Fetch::AsBefore;
        }
        self.state.store(state & !WAS_SENT | WAS_FETCHED, Relaxed);
        self.set_ticks(FETCH_SHIFT, ticks);
        Fetch::New
    }

    /// For a range that was released before, the ticks that this took.
    #[inline]
    pub fn allocate(&self) -> Option<u64> {
        let state = self.state.load(Relaxed);
        self.state.store(state & !WAS_RELEASED, Relaxed);
        (state & WAS_RELEASED != 0).then(|| self.ticks(RELEASE_SHIFT))
    }

    #[inline]
    pub fn release(&self, ticks: u64) {
        self.state.store(self.state.load(Relaxed) | WAS_RELEASED, Relaxed);
        self.set_ticks(RELEASE_SHIFT, ticks);
    }

    #[inline]
    fn replace_hash(&self, hash: u64) -> bool {
        let is_same = self.hash.load(Relaxed) == hash;
        self.hash.store(hash, Relaxed);
        is_same
    }

    #[inline]
    fn ticks(&self, shift: u32) -> u64 {
        f32::from_bits((self.ticks.load(Relaxed) >> shift) as u32) as i64 as u64
    }

    #[inline]
    fn set_ticks(&self, shift: u32, ticks: u64) {
        let other = self.ticks.load(Relaxed) & !(u64::from(u32::MAX) << shift);
        self.ticks.store(other | u64::from((ticks as i64 as f32).to_bits()) << shift, Relaxed);
    }
}

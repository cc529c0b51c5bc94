//! Every mapping and explicit allocation, live or lately ended, with its history.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use davit_omp::{Label, Site};
use davit_process::lock::{Mutex, MutexGuard, Rank};
use davit_process::thread;

use super::changes::HostHashes;
use super::deferred::Work;
use super::outdated::Outdated;
use super::scopes::Call;
use crate::findings::{Action, Shape};
use crate::protocol::Route;

const ENDED_KEPT: usize = 1024;
const STEPS_KEPT: usize = 12;

/// Where the program did something, as cheaply as that can be noted.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum At {
    Construct(Site),
    Stack(Arc<[usize]>),
}

impl At {
    pub const NOWHERE: Self = Self::Construct(Site::NONE);

    pub fn here() -> Self {
        Self::Stack(crate::stack::capture().into())
    }
}

#[derive(Clone)]
pub(super) struct Step {
    pub action: Action,
    pub at: At,
    pub times: u64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Class {
    /// A mapping that a region made, and will end.
    OfRegion,
    /// A mapping that a data construct made.
    OfDataConstruct,
    /// A `declare target` variable of this module.
    Global(u64),
    /// From `omp_target_alloc`.
    Explicit,
}

/// What a finding tells of device storage.
#[derive(Clone)]
pub(super) struct Identity {
    pub name: Label,
    /// The item that holds the pointer to it, whose name serves if it has none.
    pub descriptor: Label,
    /// If it has no name, its place among the large parameters of the region that mapped it.
    pub parameter: Option<[usize; 2]>,
    pub bytes: usize,
    /// How far into its array or struct it starts.
    pub start: usize,
    pub shape: Option<Arc<Shape>>,
    pub history: Vec<Step>,
}

impl Identity {
    pub fn new(name: Label, bytes: usize) -> Self {
        let (parameter, shape, history) = Default::default();
        Self { name, descriptor: Label::NONE, parameter, bytes, start: 0, shape, history }
    }

    /// Adds to the history. A repeat moves to the end, and a long history loses its middle.
    pub fn note(&mut self, action: Action, at: At) {
        let history = &mut self.history;
        let earlier = history.iter().position(|step| step.action == action && step.at == at);
        let times = earlier.map_or(0, |position| history.remove(position).times) + 1;
        if history.len() == STEPS_KEPT {
            history.remove(2);
        }
        history.push(Step { action, at, times });
    }
}

pub(super) struct Storage {
    pub identity: Identity,
    pub class: Class,
    pub device: usize,
    pub address: usize,
    /// 0 if it mirrors no host storage.
    pub host: usize,
    pub count: u64,
    pub is_host_freed: bool,
    /// Whether an instrumented host may read bytes that a kernel has changed.
    pub may_be_newer: bool,
    pub host_hashes: HostHashes,
    /// The device addresses that its attached pointers lead to.
    pub attached: Vec<usize>,
}

impl Storage {
    pub fn new(class: Class, device: usize, address: usize, bytes: usize) -> Self {
        Self {
            identity: Identity::new(Label::NONE, bytes),
            class,
            device,
            address,
            host: 0,
            count: 0,
            is_host_freed: false,
            may_be_newer: false,
            host_hashes: HostHashes::default(),
            attached: Vec::new(),
        }
    }

    pub fn range(&self) -> Range<usize> {
        self.address..self.address + self.identity.bytes
    }

    pub fn host_range(&self) -> Range<usize> {
        self.host..self.host + self.identity.bytes
    }

    /// Whether a device address in it is the copy of this host address.
    pub fn mirrors(&self, address: usize, host: usize) -> bool {
        self.host != 0 && host.wrapping_sub(self.host) == address - self.address
    }

    /// How many bytes lie between it and a device address.
    pub fn distance(&self, address: usize) -> usize {
        self.address.saturating_sub(address).max((address + 1).saturating_sub(self.range().end))
    }
}

/// A mapping that ended with changes that the host never got.
pub(super) struct Lost {
    pub host: Range<usize>,
    pub device: usize,
    pub identity: Identity,
    pub ended: At,
    /// Whether a kernel read it after its last write.
    pub was_used: bool,
    /// The call that it is a local variable of.
    pub owner: Option<Call>,
}

/// A device's number and an address on it. The images of two devices may load at one address.
pub(super) type Key = (usize, usize);

pub(super) struct Ledger {
    live: BTreeMap<Key, Storage>,
    /// The device addresses of mappings, by device and host address.
    mirrors: BTreeMap<Key, usize>,
    ended: VecDeque<Storage>,
    pub globals: Vec<Key>,
    /// The mappings of local variables, each with the call that owns it.
    pub on_stacks: Vec<(Key, Call)>,
    pub outdated: Outdated,
    /// By host address.
    pub lost: BTreeMap<usize, Lost>,
    /// The `nowait` constructs that the program has not waited for, oldest first.
    pub pending: Vec<Work>,
    /// One more than the highest number of a device that has had storage.
    devices: usize,
}

static LEDGER: Mutex<Ledger> = Mutex::new(
    Rank::CheckLedger,
    Ledger {
        live: BTreeMap::new(),
        mirrors: BTreeMap::new(),
        ended: VecDeque::new(),
        globals: Vec::new(),
        on_stacks: Vec::new(),
        outdated: Outdated::new(),
        lost: BTreeMap::new(),
        pending: Vec::new(),
        devices: 0,
    },
);
/// The thread that has the ledger, whose own calls of `free` must not ask for it.
static HOLDER: AtomicUsize = AtomicUsize::new(0);

pub(super) fn is_held_here() -> bool {
    HOLDER.load(Ordering::Relaxed) == thread::current()
}

pub(super) struct Held(MutexGuard<'static, Ledger>);

impl Held {
    pub fn take() -> Self {
        let ledger = LEDGER.lock();
        HOLDER.store(thread::current(), Ordering::Relaxed);
        Self(ledger)
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        HOLDER.store(0, Ordering::Relaxed);
    }
}

pub(super) fn with<T>(work: impl FnOnce(&mut Ledger) -> T) -> T {
    work(&mut Held::take().0)
}

/// Whether a transfer between a device address and a host address is between the two sides of one
/// mapping.
pub(crate) fn route(device: usize, address: usize, host: usize) -> Route {
    let is_mirror = |ledger: &mut Ledger| {
        ledger.at((device, address)).is_some_and(|storage| storage.mirrors(address, host))
    };
    if with(is_mirror) { Route::Mirror } else { Route::Host }
}

impl Ledger {
    pub fn insert(&mut self, storage: Storage) {
        let key = (storage.device, storage.address);
        self.devices = self.devices.max(storage.device + 1);
        if storage.host != 0 {
            self.mirrors.insert((storage.device, storage.host), storage.address);
        }
        if matches!(storage.class, Class::Global(_)) {
            self.globals.push(key);
        }
        self.live.insert(key, storage);
    }

    pub fn end(&mut self, key: Key, action: Action, at: At) {
        let Some(mut storage) = self.live.remove(&key) else { return };
        if self.mirrors.get(&(key.0, storage.host)) == Some(&key.1) {
            self.mirrors.remove(&(key.0, storage.host));
        }
        self.on_stacks.retain(|(watched, _)| *watched != key);
        storage.identity.note(action, at);
        (storage.host_hashes, storage.attached) = Default::default();
        if self.ended.len() == ENDED_KEPT {
            self.ended.pop_front();
        }
        self.ended.push_back(storage);
    }

    pub fn live(&self) -> impl Iterator<Item = &Storage> {
        self.live.values()
    }

    /// The live storage that holds a device address.
    pub fn at(&mut self, (device, address): Key) -> Option<&mut Storage> {
        let (_, storage) = self.live.range_mut((device, 0)..=(device, address)).next_back()?;
        storage.range().contains(&address).then_some(storage)
    }

    /// The storage that a stray device address most likely belongs to, and whether it has ended.
    pub fn nearest(&self, (device, address): Key) -> Option<(&Storage, bool)> {
        const FARTHEST: usize = 1 << 30;
        let below = self.live.range((device, 0)..=(device, address)).next_back();
        let above = self.live.range((device, address)..(device + 1, 0)).next();
        let live = below.into_iter().chain(above).map(|(_, storage)| (storage, false));
        let ended = self.ended().filter(|s| s.device == device && s.distance(address) < 4096);
        live.chain(ended.map(|storage| (storage, true)))
            .min_by_key(|(storage, _)| storage.distance(address))
            .filter(|(storage, _)| storage.distance(address) < FARTHEST)
    }

    /// Newest first.
    pub fn ended(&self) -> impl Iterator<Item = &Storage> {
        self.ended.iter().rev()
    }

    /// The live mappings on one device that overlap a host range, last first.
    pub fn mirrors_on(&self, device: usize, host: Range<usize>) -> impl Iterator<Item = &Storage> {
        let before_end = self.mirrors.range((device, 0)..(device, host.end)).rev();
        before_end
            .filter_map(move |(_, &address)| self.live.get(&(device, address)))
            .take_while(move |storage| storage.host_range().end > host.start)
    }

    /// The same on every device.
    pub fn mirrors(&self, host: Range<usize>) -> impl Iterator<Item = &Storage> {
        (0..self.devices).flat_map(move |device| self.mirrors_on(device, host.clone()))
    }
}

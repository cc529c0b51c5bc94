//! The target, data and submit callbacks. Where the tool has both forms, it gets the EMI one.
//!
//! Each thread has a stack of the scopes that it has begun, so every end gets the very data
//! objects that its beginning had. Numbers come from one counter, and start at 1.

use std::cell::{Cell, RefCell};
use std::ffi::c_int;
use std::sync::atomic::{AtomicU64, Ordering};

use davit_omp::events::{Copy, Event, Phase, Place, Purpose};
use davit_omp::{ChangeKind, Construct, ConstructKind, Item, Mapping, Role};

use super::tool::{DATA_OP, DATA_OP_EMI, SUBMIT, SUBMIT_EMI, TARGET, TARGET_EMI, Tool};
use super::{caller, devices};

/// `ompt_target_data_op_t`.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Operation {
    Allocate = 1,
    ToDevice = 2,
    FromDevice = 3,
    Delete = 4,
    Associate = 5,
    Disassociate = 6,
    Fill = 8,
}

const NOWHERE: Place = Place { device: None, address: 0 };

/// A `firstprivate` item. Its storage is no mapping, so only the copy to it shows where it is.
struct Private {
    position: usize,
    item: Item,
    storage: Option<Place>,
}

/// A construct or an operation that has begun.
struct Scope {
    id: u64,
    /// The tool's `target_data` or `host_op_id`.
    data: Cell<u64>,
    /// The construct's `target_data` and number. Outside constructs, `no_target` and 0.
    target: (*mut u64, u64),
    no_target: Cell<u64>,
    return_address: Cell<Option<usize>>,
    privates: RefCell<Vec<Private>>,
    outer: Option<&'static Scope>,
}

thread_local! {
    static INNERMOST: Cell<Option<&'static Scope>> = const { Cell::new(None) };
}

impl Scope {
    /// Opens a scope or closes the innermost one, and shows it to `report`.
    fn pass(phase: Phase, is_construct: bool, report: impl FnOnce(&Self)) {
        static NEXT_ID: AtomicU64 = AtomicU64::new(1);
        let outer = INNERMOST.get();
        if phase == Phase::Begin {
            let id = NEXT_ID.fetch_add(1, Ordering::Relaxed);
            let (data, target) = (Cell::new(id), (std::ptr::null_mut(), 0));
            let (no_target, return_address, privates) = Default::default();
            let scope = Box::leak(Box::new(Self {
                id,
                data,
                target,
                no_target,
                return_address,
                privates,
                outer,
            }));
            scope.target = match outer {
                _ if is_construct => (scope.data.as_ptr(), id),
                Some(outer) => outer.target,
                None => (scope.no_target.as_ptr(), 0),
            };
            if !is_construct {
                scope.return_address.set(outer.and_then(|outer| outer.return_address.get()));
            }
            INNERMOST.set(Some(scope));
            report(scope);
        } else if let Some(scope) = outer {
            report(scope);
            INNERMOST.set(scope.outer);
            // SAFETY: it was leaked above, and only the stack and inner scopes referred to it.
            drop(unsafe { Box::from_raw(std::ptr::from_ref(scope).cast_mut()) });
        }
    }

    /// What the plain callbacks call the construct: the tool's own value, if it has set one.
    fn target_id(&self) -> u64 {
        // SAFETY: it points into this scope or an outer one.
        Some(unsafe { *self.target.0 }).filter(|&value| value != 0).unwrap_or(self.target.1)
    }

    fn return_address(&self) -> usize {
        let address = self.return_address.get().unwrap_or_else(caller::return_address);
        self.return_address.set(Some(address));
        address
    }
}

fn endpoint(phase: Phase) -> c_int {
    if phase == Phase::Begin { 1 } else { 2 }
}

fn target(tool: &Tool, phase: Phase, construct: &Construct, device: usize) {
    const NOWAIT: c_int = 8;
    let kind = match construct.kind {
        ConstructKind::Region => 1,
        ConstructKind::Enter => 2,
        ConstructKind::Exit => 3,
        ConstructKind::Update => 4,
    } + if construct.nowait { NOWAIT } else { 0 };
    devices::initialize(tool, device);
    let (end, device) = (endpoint(phase), device as c_int);
    Scope::pass(phase, true, |scope| {
        if let Some(callback) = tool.get(TARGET_EMI) {
            if phase == Phase::Begin {
                scope.data.set(0);
            }
            let [task, target_task] = tool.task_data();
            callback(kind, end, device, task, target_task, scope.target.0, scope.return_address());
        } else if let Some(callback) = tool.get(TARGET) {
            callback(kind, end, device, tool.task_data()[0], scope.id, scope.return_address());
        }
    });
}

fn data(tool: &Tool, phase: Phase, operation: Operation, from: Place, to: Place, bytes: usize) {
    from.device.into_iter().chain(to.device).for_each(|device| devices::initialize(tool, device));
    let (kind, from, from_device) = (operation as c_int, from.address, tool.number(from.device));
    let (to, to_device) = (to.address, tool.number(to.device));
    Scope::pass(phase, false, |scope| {
        if let Some(callback) = tool.get(DATA_OP_EMI) {
            // Tools expect an allocation to have an address only at its end.
            let to = if (operation, phase) == (Operation::Allocate, Phase::Begin) { 0 } else { to };
            let (end, task, id) = (endpoint(phase), tool.task_data()[1], scope.data.as_ptr());
            let (target, caller) = (scope.target.0, scope.return_address());
            callback(end, task, target, id, kind, from, from_device, to, to_device, bytes, caller);
        } else if let Some(callback) = tool.get(DATA_OP).filter(|_| phase == Phase::Begin) {
            let (target, caller) = (scope.target_id(), scope.return_address());
            callback(target, scope.id, kind, from, from_device, to, to_device, bytes, caller);
        }
    });
}

fn submit(tool: &Tool, phase: Phase, teams: u32) {
    Scope::pass(phase, false, |scope| {
        if let Some(callback) = tool.get(SUBMIT_EMI) {
            callback(endpoint(phase), scope.target.0, scope.data.as_ptr(), teams);
        } else if let Some(callback) = tool.get(SUBMIT).filter(|_| phase == Phase::Begin) {
            callback(scope.target_id(), scope.id, teams);
        }
    });
}

/// An operation that is known only once it has happened.
fn done(tool: &Tool, operation: Operation, from: Place, to: Place, bytes: usize) {
    data(tool, Phase::Begin, operation, from, to, bytes);
    data(tool, Phase::End, operation, from, to, bytes);
}

fn note_privates(items: &[Item]) {
    let privates = (items.iter().enumerate())
        .filter(|(_, item)| matches!(item.role, Role::Private | Role::PrivatePointer))
        .map(|(position, &item)| Private { position, item, storage: None });
    INNERMOST.get().inspect(|scope| scope.privates.borrow_mut().extend(privates));
}

fn allocate_if_private(tool: &Tool, copy: &Copy) -> Option<()> {
    let (Purpose::Item(position) | Purpose::Attachment(position)) = copy.purpose else {
        return None;
    };
    let mut privates = INNERMOST.get()?.privates.borrow_mut();
    let private = privates.iter_mut().find(|it| it.position == position && it.storage.is_none())?;
    private.storage = Some(copy.to);
    let (original, bytes) =
        (Place { device: None, address: private.item.begin }, private.item.bytes);
    drop(privates);
    done(tool, Operation::Allocate, original, copy.to, bytes);
    Some(())
}

fn delete_privates(tool: &Tool) {
    for private in INNERMOST.get().map(|scope| scope.privates.take()).unwrap_or_default() {
        if let Some(storage) = private.storage {
            done(tool, Operation::Delete, storage, NOWHERE, private.item.bytes);
        }
    }
}

pub(super) fn observe(tool: &Tool, event: &Event<'_>) {
    let of_mapping = |operation, device, mapping: &Mapping| {
        let on_host = Place { device: None, address: mapping.begin };
        let on_device = Place { device: Some(device), address: mapping.device };
        match operation {
            Operation::Delete => done(tool, operation, on_device, NOWHERE, mapping.bytes()),
            _ => done(tool, operation, on_host, on_device, mapping.bytes()),
        }
    };
    match *event {
        Event::Construct { phase: Phase::Begin, construct, device, items } => {
            target(tool, Phase::Begin, construct, device);
            note_privates(items);
        }
        Event::Construct { phase: Phase::End, construct, device, .. } => {
            delete_privates(tool);
            target(tool, Phase::End, construct, device);
        }
        Event::Kernel(phase, run) => submit(tool, phase, run.launch.teams[0]),
        Event::Mapped { phase, device, changes, .. } => {
            for change in changes {
                match (phase, change.kind) {
                    (Phase::Begin, ChangeKind::Created) => {
                        of_mapping(Operation::Allocate, device, &change.mapping);
                    }
                    (Phase::End, ChangeKind::Removed) => {
                        of_mapping(Operation::Delete, device, &change.mapping);
                    }
                    _ => {}
                }
            }
        }
        Event::Copy(phase, copy) if copy.from.device.or(copy.to.device).is_some() => {
            allocate_if_private(tool, copy);
            let operation = if copy.from.device.is_some() {
                Operation::FromDevice
            } else {
                Operation::ToDevice
            };
            data(tool, phase, operation, copy.from, copy.to, copy.bytes);
        }
        // Earlier versions of OpenMP have no such operation.
        Event::Fill(phase, place, bytes) if place.device.is_some() && tool.is_version_6 => {
            data(tool, phase, Operation::Fill, NOWHERE, place, bytes);
        }
        Event::Allocated(place, bytes) => done(tool, Operation::Allocate, NOWHERE, place, bytes),
        Event::Freeing(place, bytes) => done(tool, Operation::Delete, place, NOWHERE, bytes),
        Event::Associated(device, mapping) => of_mapping(Operation::Associate, device, mapping),
        Event::Disassociated(device, mapping) => {
            of_mapping(Operation::Disassociate, device, mapping);
        }
        _ => {}
    }
    if INNERMOST.get().is_none() {
        devices::finalize_if_exiting();
    }
}

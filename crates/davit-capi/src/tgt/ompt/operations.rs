//! The target, data and submit callbacks. Where the tool has both forms, it gets the EMI one.
//!
//! Many tools pair the two ends of an operation by thread. So those always come on one thread, with
//! no other operation of the construct between them. Only the end of a deferred region, and the
//! operations of its exit, may come on another thread than its beginning.

use std::cell::{Cell, RefCell};
use std::ffi::c_int;
use std::sync::atomic::{AtomicU64, Ordering};

use davit_omp::events::{self, Copy, Event, Execution, Id, Phase, Place, Purpose};
use davit_omp::{ChangeKind, ConstructKind, Item, Mapping, Role};

use super::pending::Pending;
use super::records::{self, Subject};
use super::tool::{DATA_OP, DATA_OP_EMI, Data, SUBMIT, SUBMIT_EMI, TARGET, TARGET_EMI, Tool};
use super::{caller, devices, tracing};

/// `ompt_target_data_op_t`.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Allocate = 1,
    ToDevice = 2,
    FromDevice = 3,
    Delete = 4,
    Associate = 5,
    Disassociate = 6,
    Fill = 8,
}

/// What a data callback describes.
#[derive(Clone, Copy)]
struct DataOperation {
    kind: Kind,
    from: Place,
    to: Place,
    bytes: usize,
}

const NOWHERE: Place = Place { device: None, address: 0 };

impl DataOperation {
    fn allocation(original: Place, storage: Place, bytes: usize) -> Self {
        Self { kind: Kind::Allocate, from: original, to: storage, bytes }
    }

    fn deletion(storage: Place, bytes: usize) -> Self {
        Self { kind: Kind::Delete, from: storage, to: NOWHERE, bytes }
    }

    fn of_copy(&Copy { from, to, bytes, .. }: &Copy) -> Self {
        let kind = if from.device.is_some() { Kind::FromDevice } else { Kind::ToDevice };
        Self { kind, from, to, bytes }
    }

    fn of_mapping(kind: Kind, device: usize, mapping: &Mapping) -> Self {
        let from = Place { device: None, address: mapping.begin };
        let to = Place { device: Some(device), address: mapping.device };
        match kind {
            Kind::Delete => Self::deletion(to, mapping.bytes()),
            _ => Self { kind, from, to, bytes: mapping.bytes() },
        }
    }
}

/// A `firstprivate` item. Its storage is no mapping, so only the copy to it shows where it is.
struct Private {
    position: usize,
    item: Item,
    storage: Option<Place>,
}

/// What is kept for the tool over one construct or routine, in the event stream's notes.
#[derive(Default)]
struct Scope {
    /// The construct that the tool was told of, in the event stream's terms.
    execution: Cell<Id>,
    /// The construct's number; 0 for a routine.
    target_id: Cell<u64>,
    /// The tool's `target_data`.
    target_data: Cell<u64>,
    /// The tool's `host_op_id` of the operation that is open.
    host_op_id: Cell<u64>,
    /// The kernel's submission, until its end has been reported.
    submission: Cell<Option<(u64, u32)>>,
    /// The addresses of `task_data` and `target_task_data`, once a callback has needed them.
    tasks: Cell<Option<[usize; 2]>>,
    /// `codeptr_ra`, likewise.
    return_address: Cell<Option<usize>>,
    /// Tells the construct from others that the thread's stack may have had at the same depth.
    place: Cell<usize>,
    privates: RefCell<Vec<Private>>,
    records: RefCell<Pending>,
}

/// Makes the callbacks of one construct or routine.
#[derive(Clone, Copy)]
struct Reporter<'a> {
    tool: &'a Tool,
    scope: &'a Scope,
    /// The runtime's operation that is being reported; the default for one that takes no time.
    operation: Id,
}

/// Tools may order constructs and operations by their numbers, so all threads share one counter.
fn next_number() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    NEXT.fetch_add(1, Ordering::Relaxed)
}

/// `ompt_scope_endpoint_t`.
fn endpoint(phase: Phase) -> c_int {
    match phase {
        Phase::Begin => 1,
        Phase::End => 2,
    }
}

/// `ompt_target_t`.
fn target_kind(execution: &Execution<'_>) -> c_int {
    const NOWAIT: c_int = 8;
    let kind = match execution.construct.kind {
        ConstructKind::Region => 1,
        ConstructKind::Enter => 2,
        ConstructKind::Exit => 3,
        ConstructKind::Update => 4,
    };
    if execution.construct.nowait { kind + NOWAIT } else { kind }
}

impl Reporter<'_> {
    /// What the plain callbacks call the construct: the tool's own value, if it has set one.
    fn target_id(self) -> u64 {
        match self.scope.target_data.get() {
            0 => self.scope.target_id.get(),
            value => value,
        }
    }

    fn return_address(self) -> usize {
        let known = &self.scope.return_address;
        let address = known.get().unwrap_or_else(|| caller::return_address(self.scope.place.get()));
        known.set(Some(address));
        address
    }

    fn tasks(self) -> [Data; 2] {
        let known = &self.scope.tasks;
        let tasks = known.get().unwrap_or_else(|| self.tool.task_data().map(|data| data as usize));
        known.set(Some(tasks));
        tasks.map(|address| address as Data)
    }

    /// Notes something that begins now for a device's trace, after the tool has had its callback.
    fn record(self, device: Option<usize>, subject: impl FnOnce() -> Subject) {
        if let Some(device) = device.filter(|_| tracing::has_started()) {
            self.scope.records.borrow_mut().begin(
                device,
                self.operation,
                self.target_id(),
                subject(),
            );
        }
    }

    fn end_record(self) {
        if self.operation != Id::default() {
            self.scope.records.borrow_mut().end(self.operation);
        }
    }

    /// They are taken out meanwhile, since the tool's callbacks may offload too.
    fn deliver_records(self) {
        let mut records = self.scope.records.take();
        records.deliver();
        self.scope.records.replace(records);
    }

    fn begin_construct(self, execution: &Execution<'_>) {
        let (scope, number) = (self.scope, next_number());
        scope.execution.set(execution.id);
        scope.target_id.set(number);
        // A tool that has the EMI callback fills it in itself.
        scope.target_data.set(if self.tool.get(TARGET_EMI).is_some() { 0 } else { number });
        scope.tasks.set(None);
        scope.return_address.set(None);
        scope.place.set(execution.construct.site.0 + execution.construct.kind as usize);
        if execution.construct.nowait {
            // The construct runs in its target task, and libomp names no other.
            scope.tasks.set(Some([self.tool.task_data()[0] as usize; 2]));
        }
        self.target(Phase::Begin, execution);
        let privates = (execution.items.iter().enumerate())
            .filter(|(_, item)| matches!(item.role, Role::Private | Role::PrivatePointer))
            .map(|(position, &item)| Private { position, item, storage: None });
        scope.privates.borrow_mut().extend(privates);
    }

    fn end_construct(self, execution: &Execution<'_>) {
        for Private { item, storage, .. } in self.scope.privates.take() {
            if let Some(storage) = storage {
                self.instant(DataOperation::deletion(storage, item.bytes));
            }
        }
        // A tool may flush in the callback, to have all that the construct did.
        self.deliver_records();
        // The tool may have been connected only after the construct began.
        if self.scope.execution.get() == execution.id {
            self.target(Phase::End, execution);
        }
    }

    fn target(self, phase: Phase, execution: &Execution<'_>) {
        devices::initialize(self.tool, execution.device);
        let (kind, end, device) =
            (target_kind(execution), endpoint(phase), execution.device as c_int);
        if let Some(callback) = self.tool.get(TARGET_EMI) {
            let ([task, target_task], data) = (self.tasks(), self.scope.target_data.as_ptr());
            callback(kind, end, device, task, target_task, data, self.return_address());
        } else if let Some(callback) = self.tool.get(TARGET) {
            callback(
                kind,
                end,
                device,
                self.tasks()[0],
                self.scope.target_id.get(),
                self.return_address(),
            );
        }
        self.record(Some(execution.device), || {
            // SAFETY: libomp keeps a task's data while the task runs, as this one does.
            let task_id = unsafe { self.tasks()[0].as_ref() }.copied().unwrap_or(0);
            let (target_id, return_address) = (self.target_id(), self.return_address());
            Subject::Target(records::Target {
                kind,
                endpoint: end,
                device,
                task_id,
                target_id,
                return_address,
            })
        });
    }

    fn data(self, phase: Phase, DataOperation { kind, from, to, bytes }: DataOperation) {
        let Self { tool, scope, .. } = self;
        from.device.into_iter().chain(to.device).for_each(|it| devices::initialize(tool, it));
        let (from_device, to_device) = (tool.number(from.device), tool.number(to.device));
        let device = from.device.or(to.device);
        let (code, from, to) = (kind as c_int, from.address, to.address);
        if phase == Phase::Begin {
            scope.host_op_id.set(next_number());
        } else {
            self.end_record();
        }
        if let Some(callback) = tool.get(DATA_OP_EMI) {
            // Tools expect an allocation to have an address only at its end.
            let to = if (kind, phase) == (Kind::Allocate, Phase::Begin) { 0 } else { to };
            let (end, task, caller) = (endpoint(phase), self.tasks()[1], self.return_address());
            let (target, id) = (scope.target_data.as_ptr(), scope.host_op_id.as_ptr());
            callback(end, task, target, id, code, from, from_device, to, to_device, bytes, caller);
        } else if let Some(callback) = tool.get(DATA_OP).filter(|_| phase == Phase::Begin) {
            let (target, id, caller) =
                (self.target_id(), scope.host_op_id.get(), self.return_address());
            callback(target, id, code, from, from_device, to, to_device, bytes, caller);
        }
        self.record(device.filter(|_| phase == Phase::Begin), || {
            let (host_op_id, return_address) = (scope.host_op_id.get(), self.return_address());
            Subject::DataOp(records::DataOp {
                host_op_id,
                kind: code,
                from,
                from_device,
                to,
                to_device,
                bytes,
                end_time: 0,
                return_address,
            })
        });
    }

    /// Reports both ends of an operation at once.
    fn instant(self, operation: DataOperation) {
        let untimed = Self { operation: Id::default(), ..self };
        untimed.data(Phase::Begin, operation);
        untimed.data(Phase::End, operation);
    }

    /// Of copies that are made together, the first one's callbacks enclose the work.
    fn copies(self, phase: Phase, copies: &[Copy]) {
        // A copy from the host to the host, which comes alone, is no target operation.
        let first = copies.first().filter(|it| it.from.device.or(it.to.device).is_some());
        let Some(first) = first else { return };
        if phase == Phase::Begin {
            self.allocate_if_private(first);
        }
        self.data(phase, DataOperation::of_copy(first));
        if phase == Phase::End {
            for copy in &copies[1..] {
                self.allocate_if_private(copy);
                self.instant(DataOperation::of_copy(copy));
            }
        }
    }

    fn allocate_if_private(self, copy: &Copy) {
        let (Purpose::Item(position) | Purpose::Attachment(position)) = copy.purpose else {
            return;
        };
        let mut privates = self.scope.privates.borrow_mut();
        let unplaced =
            privates.iter_mut().find(|it| it.position == position && it.storage.is_none());
        if let Some(Private { item, storage, .. }) = unplaced {
            *storage = Some(copy.to);
            let original = Place { device: None, address: item.begin };
            self.instant(DataOperation::allocation(original, copy.to, item.bytes));
        }
    }

    fn begin_submission(self, device: usize, teams: u32) {
        let id = next_number();
        self.scope.host_op_id.set(id);
        self.scope.submission.set(Some((id, teams)));
        self.submit(Phase::Begin, id, teams);
        self.record(Some(device), || {
            let host_op_id = self.scope.host_op_id.get();
            Subject::Kernel(records::Kernel {
                host_op_id,
                requested_teams: teams,
                granted_teams: 0,
                end_time: 0,
            })
        });
    }

    fn end_submission(self) {
        if let Some((id, teams)) = self.scope.submission.take() {
            self.submit(Phase::End, id, teams);
        }
    }

    fn submit(self, phase: Phase, id: u64, teams: u32) {
        let Self { tool, scope, .. } = self;
        if let Some(callback) = tool.get(SUBMIT_EMI) {
            callback(endpoint(phase), scope.target_data.as_ptr(), scope.host_op_id.as_ptr(), teams);
        } else if let Some(callback) = tool.get(SUBMIT).filter(|_| phase == Phase::Begin) {
            callback(self.target_id(), id, teams);
        }
    }
}

pub(super) fn observe(tool: &Tool, event: &Event<'_>) {
    fn reporter<'a>(tool: &'a Tool, notes: &'a events::Notes) -> Reporter<'a> {
        Reporter { tool, scope: notes.get(), operation: Id::default() }
    }
    fn timed<'a>(tool: &'a Tool, it: events::Operation<'a>) -> Reporter<'a> {
        Reporter { operation: it.id, ..reporter(tool, it.notes) }
    }
    let association = |kind, device, mapping| {
        let operation = DataOperation::of_mapping(kind, device, mapping);
        let reporter = Reporter { tool, scope: &Scope::default(), operation: Id::default() };
        reporter.instant(operation);
        reporter.deliver_records();
    };
    match *event {
        Event::Construct { phase: Phase::Begin, execution, .. } => {
            reporter(tool, execution.notes).begin_construct(execution);
        }
        Event::Construct { phase: Phase::End, execution, .. } => {
            reporter(tool, execution.notes).end_construct(execution);
        }
        Event::Kernel(Phase::Begin, it, run) => {
            timed(tool, it).begin_submission(run.execution.device, run.launch.teams[0]);
        }
        Event::Kernel(Phase::End, it, _) => {
            let reporter = timed(tool, it);
            reporter.end_record();
            reporter.end_submission();
        }
        Event::DeviceTimed(it) => timed(tool, it).scope.records.borrow_mut().retime(it.id, it.span),
        Event::Deferred(execution) => {
            let reporter = reporter(tool, execution.notes);
            reporter.end_submission();
            // The thread that resumes the region could not find these.
            reporter.tasks();
            reporter.return_address();
        }
        Event::Mapped { phase, execution, changes, .. } => {
            let (reported, kind) = match phase {
                Phase::Begin => (ChangeKind::Created, Kind::Allocate),
                Phase::End => (ChangeKind::Removed, Kind::Delete),
            };
            for change in changes.iter().filter(|change| change.kind == reported) {
                let operation = DataOperation::of_mapping(kind, execution.device, &change.mapping);
                reporter(tool, execution.notes).instant(operation);
            }
        }
        Event::Copies(phase, it, copies) => timed(tool, it).copies(phase, copies),
        // Earlier versions of OpenMP have no such operation.
        Event::Fill(phase, it, to, bytes) if to.device.is_some() && tool.is_version_6 => {
            let fill = DataOperation { kind: Kind::Fill, from: NOWHERE, to, bytes };
            timed(tool, it).data(phase, fill);
        }
        Event::Allocated(it, place, bytes) => {
            let allocation = DataOperation::allocation(NOWHERE, place, bytes);
            reporter(tool, it.notes).instant(allocation);
        }
        Event::Free(phase, it, place, bytes) => {
            timed(tool, it).data(phase, DataOperation::deletion(place, bytes));
        }
        Event::Associated(device, mapping) => association(Kind::Associate, device, mapping),
        Event::Disassociated(device, mapping) => association(Kind::Disassociate, device, mapping),
        _ => {}
    }
    if is_last_of_its_call(event) {
        match *event {
            Event::Construct { execution, .. } => reporter(tool, execution.notes).deliver_records(),
            Event::Copies(_, it, _)
            | Event::Fill(_, it, ..)
            | Event::Free(_, it, ..)
            | Event::Allocated(it, ..) => {
                timed(tool, it).deliver_records();
            }
            _ => {}
        }
        devices::finalize_if_exiting();
    }
}

/// Whether the event ends a construct or a routine.
fn is_last_of_its_call(event: &Event<'_>) -> bool {
    match *event {
        Event::Construct { phase, .. } | Event::Fill(phase, ..) | Event::Free(phase, ..) => {
            phase == Phase::End
        }
        Event::Copies(phase, operation, _) => phase == Phase::End && operation.execution.is_none(),
        Event::Allocated(..) | Event::BadFree(_) => true,
        Event::Associated(..) | Event::Disassociated(..) | Event::Failed { .. } => true,
        _ => false,
    }
}

//! `LIBOMPTARGET_INFO`: a running account of constructs, mappings and copies on standard error.
#![forbid(unsafe_code)]

use std::fmt::Write;
use std::sync::Once;
use std::sync::atomic::{AtomicU32, Ordering};

use davit_process::setting::LIBOMPTARGET_INFO;
use davit_process::stderr::say;

use crate::device::{self, Device};
use crate::events::{self, Event, KernelRun, Observer, Phase};
use crate::{
    Change, ChangeKind, Construct, ConstructKind, Item, Label, MapType, Mapping, Role, Site,
    requires,
};

// The bits of `LIBOMPTARGET_INFO`, as LLVM numbers them.
const ARGUMENTS: u32 = 1;
const FOUND: u32 = 2;
const TABLE: u32 = 4;
const CHANGES: u32 = 8;
const LAUNCHES: u32 = 16;
const COPIES: u32 = 32;
const UNMAPPED: u32 = 64;

static FLAGS: AtomicU32 = AtomicU32::new(0);

/// Chooses what is reported, overriding the environment.
pub fn set_info_flags(flags: u32) {
    start_from_environment();
    choose(flags);
}

fn choose(flags: u32) {
    static SUBSCRIBED: Once = Once::new();
    FLAGS.store(flags, Ordering::Relaxed);
    if flags != 0 {
        SUBSCRIBED.call_once(|| events::subscribe(&Info));
    }
}

pub(crate) fn start_from_environment() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| choose(LIBOMPTARGET_INFO.get_or_default()));
}

/// Prints the mappings of every device that has been used.
pub fn dump_tables() {
    device::started().for_each(|device| say(&prefixed(device.number, &table(device))));
}

fn prefixed(device: usize, lines: &str) -> String {
    lines.lines().map(|line| format!("omptarget device {device} info: {line}\n")).collect()
}

fn name(label: Label) -> String {
    label.text().unwrap_or_else(|| "unknown".into())
}

fn place(site: Site) -> String {
    site.location().map_or_else(|| "unknown:0:0".into(), |location| location.to_string())
}

fn count(mapping: &Mapping) -> String {
    if mapping.is_counted() { mapping.count.to_string() } else { "INF".into() }
}

fn table(device: &Device) -> String {
    let mut mappings = device.table.lock_all().mappings();
    mappings.sort_by_key(|mapping| mapping.begin);
    let mut lines = String::from(
        "OpenMP Host-Device pointer mappings:\n\
         Host Ptr           Target Ptr         Size (B) DynRefCount HoldRefCount Declaration\n",
    );
    for mapping in &mappings {
        let Mapping { begin, device, holds, .. } = mapping;
        let (bytes, count) = (mapping.bytes(), count(mapping));
        let (name, place) = (name(mapping.name), place(mapping.site));
        let _ = writeln!(
            lines,
            "{begin:#018x} {device:#018x} {bytes:<8} {count:<11} {holds:<12} {name} at {place}"
        );
    }
    lines
}

fn arguments(construct: &Construct, items: &[Item]) -> String {
    let action = match construct.kind {
        ConstructKind::Region => "Entering OpenMP kernel",
        ConstructKind::Enter => "Entering OpenMP data region",
        ConstructKind::Exit => "Exiting OpenMP data region",
        ConstructKind::Update => "Updating OpenMP data",
    };
    let mut lines =
        format!("{action} at {} with {} arguments:\n", place(construct.site), items.len());
    for item in items {
        let has = |bits| item.map_type.has(bits);
        let clause = match (item.role, has(MapType::TO), has(MapType::FROM)) {
            (Role::Attach, ..) => "attach",
            (Role::Literal | Role::PrivatePointer, ..) | (Role::Private, true, _) => "firstprivate",
            (Role::Private, ..) => "private",
            (Role::Lookup, ..) => "use_address",
            (_, true, true) => "tofrom",
            (_, true, false) => "to",
            (_, false, true) => "from",
            _ if has(MapType::DELETE) => "delete",
            _ => "alloc",
        };
        let implicit = if has(MapType::IMPLICIT) { " (implicit)" } else { "" };
        let _ = writeln!(lines, "{clause}({})[{}]{implicit}", name(item.name), item.bytes);
    }
    lines
}

fn changes(flags: u32, entering: bool, items: &[Item], changes: &[Change]) -> String {
    let mut lines = String::new();
    for Change { item, kind, mapping } in changes {
        let (flag, action, label) = match kind {
            ChangeKind::Created => (CHANGES, "Creating new map entry", mapping.name),
            ChangeKind::Found => (FOUND, "Mapping exists", items[*item].name),
            ChangeKind::Removed => (CHANGES, "Removing map entry", mapping.name),
        };
        if flags & flag != 0 {
            let Mapping { begin, device, holds, .. } = mapping;
            let (bytes, count, name) = (mapping.bytes(), count(mapping), name(label));
            let _ = writeln!(
                lines,
                "{action} with HstPtrBegin={begin:#018x}, TgtPtrBegin={device:#018x}, Size={bytes}, \
                 DynRefCount={count}, HoldRefCount={holds}, Name={name}"
            );
        }
    }
    if entering && flags & UNMAPPED != 0 && !requires::is_unified() {
        let is_wanted = |item: &Item| matches!(item.role, Role::Map | Role::Lookup);
        for (index, item) in items.iter().enumerate().filter(|(_, item)| is_wanted(item)) {
            if changes.binary_search_by_key(&index, |change| change.item).is_err() {
                let _ = writeln!(
                    lines,
                    "variable {} does not have a valid device counterpart",
                    name(item.name)
                );
            }
        }
    }
    lines
}

fn copy(copy: &events::Copy) -> Option<(usize, String)> {
    let (from, to) = (copy.from.address, copy.to.address);
    let (device, route) = match (copy.from.device, copy.to.device) {
        (None, Some(device)) => {
            (device, format!("host to device, HstPtr={from:#018x}, TgtPtr={to:#018x}"))
        }
        (Some(device), None) => {
            (device, format!("device to host, TgtPtr={from:#018x}, HstPtr={to:#018x}"))
        }
        (Some(device), Some(peer)) => {
            (device, format!("device to device {peer}, SrcPtr={from:#018x}, DstPtr={to:#018x}"))
        }
        (None, None) => return None,
    };
    Some((
        device,
        format!("Copying data from {route}, Size={}, Name={}", copy.bytes, name(copy.name)),
    ))
}

fn launch(KernelRun { kernel, launch, .. }: &KernelRun<'_>) -> String {
    let (teams, threads) = (launch.teams, launch.threads);
    format!(
        "Launching kernel {} with {teams:?} teams and {threads:?} threads requested",
        kernel.name()
    )
}

struct Info;

impl Observer for Info {
    fn observe(&self, event: &Event<'_>) {
        let flags = FLAGS.load(Ordering::Relaxed);
        let wants = |flag| flags & flag != 0;
        let log = |device, lines: &str| say(&prefixed(device, lines));
        match *event {
            Event::Construct { phase: Phase::Begin, execution, .. } if wants(ARGUMENTS) => {
                log(execution.device, &arguments(execution.construct, execution.items));
            }
            Event::Construct { phase: Phase::End, execution, .. } if wants(TABLE) => {
                if execution.construct.kind != ConstructKind::Update
                    && let Some(device) = device::if_started(execution.device)
                {
                    log(device.number, &table(device));
                }
            }
            // New entries are told before their copies, and removed ones after.
            Event::Mapped { phase, execution, entering, items, changes: all }
                if entering == (phase == Phase::Begin) =>
            {
                log(execution.device, &changes(flags, entering, items, all));
            }
            Event::Copies(Phase::Begin, _, copies) if wants(COPIES) => {
                copies.iter().filter_map(copy).for_each(|(device, line)| log(device, &line));
            }
            Event::Kernel(Phase::Begin, _, run) if wants(LAUNCHES) => {
                log(run.execution.device, &launch(run));
            }
            Event::Failed { .. } if wants(TABLE) => dump_tables(),
            _ => {}
        }
    }
}

//! From the engine's faults to the checker's.
#![forbid(unsafe_code)]

use davit_access::{AccessKind, Object, Space};
use davit_check::findings::{Actor, DeviceAccess, Fault, Origin, Sharing, SourceLine, Unmapped};
use davit_check::protocol::{Crash, FaultReport, Reply, is_device_address};
use davit_hal::Grid;
use davit_llvm::environment::Mode;
use davit_ptx::{AccessProblem, BadAccess, Deadlock, FaultKind, Location, Source};

use crate::memory::{Memory, holder};

/// The places that have a line. The device runtime's own have none.
pub(super) fn origin(stack: impl IntoIterator<Item = Location>) -> Origin {
    const DEEPEST: usize = 32;
    let lines = stack.into_iter().filter_map(|Location { function, source, .. }| {
        let Source { file, line, column } = source.filter(|source| source.line > 0)?;
        Some(SourceLine { function, file, line, column })
    });
    Origin::Lines { lines: lines.take(DEEPEST).collect() }
}

fn access_of(fault: &davit_ptx::Fault, grid: &Grid) -> DeviceAccess {
    let number = |place: [u32; 3], shape: [u32; 3]| {
        place
            .into_iter()
            .zip(shape)
            .rfold(0, |all, (at, size)| all * u64::from(size) + u64::from(at))
    };
    let (team, thread) =
        (number(fault.block, grid.groups), number(fault.thread, grid.group_size) as u32);
    DeviceAccess {
        origin: origin(fault.stack.iter().cloned()),
        actor: Some(Actor { team, thread }),
    }
}

pub(super) fn unmapped(space: Space, object: Option<&Object>) -> Unmapped {
    let sharing = match space {
        Space::Global => Sharing::Device,
        Space::Team => Sharing::Team,
        Space::Private => Sharing::Thread,
    };
    let (symbol, bytes) = object.map(|it| (it.name.clone(), it.bytes as usize)).unwrap_or_default();
    Unmapped { sharing, symbol, bytes }
}

/// Whether a fault is a barrier that LLVM's own code lets some threads skip.
pub(super) fn is_llvms_doing(fault: &davit_ptx::Fault, mode: Option<Mode>) -> bool {
    let FaultKind::DivergentBarrier { absent, has_exited: true, .. } = fault.kind else {
        return false;
    };
    // Where an SPMD-ized kernel has no parallel region, all threads but the first end at once.
    let is_sequential = mode == Some(Mode::GenericAsSpmd) && absent == 1;
    // In the last team of a reduction, the runtime lets the threads go that have nothing to add.
    let mut functions = fault.stack.iter().filter_map(|it| it.function.as_deref());
    is_sequential || functions.any(|it| it.starts_with("_omp_reduction"))
}

fn is_stray(access: &BadAccess) -> bool {
    !matches!(access.problem, AccessProblem::Misaligned | AccessProblem::ReadOnly)
}

pub(super) fn report(fault: &davit_ptx::Fault, grid: &Grid, memory: &mut Memory) {
    let mut block = None;
    let found = match &fault.kind {
        FaultKind::Access(access @ BadAccess { problem, space, address, object, .. })
            if is_stray(access) =>
        {
            let (start, is_write) =
                (object.as_ref().map_or(0, |it| it.address), access.kind != AccessKind::Read);
            let offset = address.wrapping_sub(start) as isize;
            let is_global = *space == Space::Global;
            block = holder(&mut memory.blocks, start as usize)
                .filter(|_| is_global)
                .map(|it| it.range.start);
            let (storage, is_freed) =
                (unmapped(*space, object.as_ref()), *problem == AccessProblem::Freed);
            match block {
                Some(_) => Fault::OutOfBounds { offset, is_write },
                None => Fault::Overrun { storage, offset, is_write, is_freed },
            }
        }
        &FaultKind::DivergentBarrier { absent, has_exited, .. } => {
            Fault::DivergentBarrier { absent, has_exited }
        }
        FaultKind::Deadlock(wait) => Fault::Deadlock { waits_in_a_loop: *wait == Deadlock::Spin },
        other => Fault::Trap { message: other.to_string() },
    };
    memory.reports.push(FaultReport { block, fault: found, access: access_of(fault, grid) });
}

/// The program knows better than the engine what a stray global address was meant for, unless it is
/// beside a live object.
pub(super) fn last_reply(
    fault: &davit_ptx::Fault,
    grid: &Grid,
    memory: &mut Memory,
) -> Reply<'static> {
    if let FaultKind::Access(access @ BadAccess { space: Space::Global, .. }) = &fault.kind
        && let address = access.address as usize
        && (access.problem == AccessProblem::Wild
            || access.problem == AccessProblem::Freed && is_device_address(address))
    {
        let crash = Crash {
            signal: libc::SIGSEGV,
            address: Some(address),
            is_write: access.kind != AccessKind::Read,
            is_call: false,
            registers: Vec::new(),
            stored: memory.likeliest_pointer(address, &[]),
            access: access_of(fault, grid),
        };
        return Reply::Crashed { reports: memory.take_reports(), crash };
    }
    report(fault, grid, memory);
    Reply::Stopped { reports: memory.take_reports() }
}

//! Finds the storage behind an address, and explains an address that has none.

use davit_access::{AccessKind, Context, Object, Site, Space};

use super::processor::Processor;
use super::warp::Group;
use crate::code::{Addressing, Kind};
use crate::fault::{AccessProblem, BadAccess, Fault, FaultKind};
use crate::memory::address_space::Aperture;
use crate::registers::{LANES, each};

/// A range of addresses that may be accessed. It is valid until the next is looked up.
#[derive(Clone, Copy)]
pub struct Span {
    /// Its first address, as the instruction would give it.
    pub start: u64,
    pub bytes: u64,
    /// `None` for the kernel's parameters.
    pub space: Option<Space>,
    /// The address at which its space starts, as the instruction would give it.
    pub origin: u64,
    /// The storage that `origin` would have.
    storage: *mut u8,
    pub is_read_only: bool,
    pub is_host_visible: bool,
    is_window: bool,
    /// Whether other lanes of the group may have less of it.
    pub is_of_one_lane: bool,
}

impl Span {
    #[inline(always)]
    pub fn holds(&self, address: u64, bytes: u64) -> bool {
        let offset = address.wrapping_sub(self.start);
        offset < self.bytes && bytes <= self.bytes - offset
    }

    /// The storage of an address. It may be used for an aligned access of up to 8 bytes that the
    /// span holds, and is then aligned itself.
    #[inline(always)]
    pub fn pointer(&self, address: u64, lane: usize) -> *mut u8 {
        let mut offset = address.wrapping_sub(self.origin) as usize;
        if self.space == Some(Space::Private) {
            offset = (offset & !7).wrapping_mul(LANES) | (lane * 8) | offset & 7;
        }
        self.storage.wrapping_add(offset)
    }

    /// [`Self::pointer`] for each lane.
    #[inline(always)]
    pub fn pointers(&self, addresses: &[u64; LANES]) -> [*mut u8; LANES] {
        each(|lane| self.pointer(addresses[lane], lane))
    }
}

/// One access of one lane.
#[derive(Clone, Copy)]
pub struct Request {
    pub addressing: Addressing,
    pub address: u64,
    pub bytes: u32,
    pub align: u32,
    /// As in [`crate::code::Memory`].
    pub may_overhang: bool,
    pub kind: AccessKind,
    pub lane: usize,
}

/// How far from a shared or local variable an access is still taken to be meant for it.
const NEAR: u64 = 4096;

impl Processor<'_, '_> {
    /// Where an address is: in an aperture or else global, and at which address there.
    #[inline(always)]
    fn classify(&self, addressing: Addressing, address: u64) -> (Option<Aperture>, u64) {
        match addressing {
            Addressing::Global => (None, address),
            Addressing::Shared => (Some(Aperture::Shared), address),
            Addressing::Local => (Some(Aperture::Local), address),
            Addressing::Parameter => (Some(Aperture::Parameter), address),
            Addressing::Generic => match self.grid.apertures.find(address) {
                Some((aperture, offset)) => (Some(aperture), offset),
                None => (None, address),
            },
        }
    }

    /// The span that an access is in, if the access is allowed.
    #[inline(always)]
    pub fn span(&mut self, group: &Group, request: Request) -> Result<Span, Box<Fault>> {
        let Request { address, bytes, align, may_overhang, kind, .. } = request;
        let mut found = self.find_span(group, request).filter(|it| it.holds(address, bytes.into()));
        if may_overhang && found.is_none() {
            found = self.overhung_span(group, request);
        }
        let problem = match found {
            Some(_) if address & u64::from(align - 1) != 0 => Some(AccessProblem::Misaligned),
            Some(span) if span.is_read_only && kind != AccessKind::Read => {
                Some(AccessProblem::ReadOnly)
            }
            Some(span) => return Ok(span),
            None => None,
        };
        Err(self.bad_access(group, request, problem))
    }

    /// The span that has a part of a word. The engine's own storage is padded to whole words, but the
    /// host's is not.
    #[cold]
    fn overhung_span(&mut self, group: &Group, request: Request) -> Option<Span> {
        (0..request.bytes.into()).find_map(|byte| {
            let address = request.address.wrapping_add(byte);
            let span = self.find_span(group, Request { address, ..request })?;
            (span.holds(address, 1) && !span.is_window).then_some(span)
        })
    }

    #[inline(always)]
    fn find_span(&mut self, group: &Group, request: Request) -> Option<Span> {
        let (aperture, address) = self.classify(request.addressing, request.address);
        let origin = request.address.wrapping_sub(address);
        let span = |space, storage, (start, bytes): (u64, u64)| Span {
            start: origin + start,
            bytes,
            space,
            origin,
            storage,
            is_read_only: space.is_none(),
            is_host_visible: false,
            is_window: false,
            is_of_one_lane: false,
        };
        let is_checked = self.grid.launch.is_checked;
        Some(match aperture {
            None => {
                let region = self.workspace.regions.find(self.grid.device, address)?;
                let range = (region.extent.address, region.extent.bytes);
                Span {
                    is_read_only: region.is_constant(),
                    is_host_visible: region.is_host_visible(),
                    is_window: region.is_window(),
                    ..span(Some(Space::Global), region.pointer(0), range)
                }
            }
            Some(Aperture::Parameter) => {
                let storage = self.grid.arguments.as_ptr().cast_mut().cast();
                span(None, storage, (0, self.grid.argument_bytes))
            }
            Some(Aperture::Shared) => {
                let whole = (0, self.grid.dynamic_shared.end);
                let range = if is_checked { self.shared_variable(address)? } else { whole };
                span(Some(Space::Team), self.team.shared.as_mut_ptr().cast(), range)
            }
            Some(Aperture::Local) => {
                let whole = ((0, self.warp.stack.len() as u64 * 8), false);
                let (range, is_of_one_lane) = if is_checked {
                    self.local_variable(group, request.lane, address)?
                } else {
                    whole
                };
                let storage = self.warp.stack.as_mut_ptr().cast();
                Span { is_of_one_lane, ..span(Some(Space::Private), storage, range) }
            }
        })
    }

    /// The start and size of the last shared variable that starts at or below an address.
    fn shared_variable(&self, address: u64) -> Option<(u64, u64)> {
        let (symbols, dynamic) = (&self.grid.program.symbols, &self.grid.dynamic_shared);
        if address >= dynamic.start {
            return Some((dynamic.start, dynamic.end - dynamic.start));
        }
        let after =
            symbols.shared.partition_point(|it| symbols.variables[*it].address <= Some(address));
        let variable = &symbols.variables[symbols.shared[after.checked_sub(1)?]];
        Some((variable.address?, variable.bytes))
    }

    /// The same for the live local variables of a lane, and whether that one came from `alloca`.
    fn local_variable(
        &self,
        group: &Group,
        lane: usize,
        address: u64,
    ) -> Option<((u64, u64), bool)> {
        if let Some(object) = self.pointee(group) {
            return Some((object, false));
        }
        let mut top = self.warp.tops[lane];
        for (frame, _) in self.warp.chain(group.frame, group.pc) {
            let end = frame.base + frame.function.frame_bytes;
            if address >= end.into() {
                return Some(((end.into(), top.saturating_sub(end).into()), true));
            }
            if let Some(offset) = address.checked_sub(frame.base.into()) {
                let mut slots = frame.function.locals.iter().map(|it| it.1);
                let slot = slots.rfind(|it| u64::from(it.offset) <= offset)?;
                return Some((((frame.base + slot.offset).into(), slot.bytes.into()), false));
            }
            top = frame.caller_top;
        }
        None
    }

    /// The start and size of the local variable that the group's access must be meant for, if that is known.
    fn pointee(&self, group: &Group) -> Option<(u64, u64)> {
        let (op, frame) = (self.warp.op(group), &self.warp.frames[group.frame]);
        let is_access = matches!(op.kind, Kind::Load(_) | Kind::Store(_) | Kind::Atomic(..));
        let slot = frame.function.pointees.get(&op.operands[0]).filter(|_| is_access)?;
        Some(((frame.base + slot.offset).into(), slot.bytes.into()))
    }

    /// The shared or local variable that is nearest to an address.
    fn nearest_variable(&self, group: &Group, space: Space, address: u64) -> Option<Object> {
        if let Some((address, bytes)) = self.pointee(group).filter(|_| space == Space::Private) {
            return Some(Object { name: None, space, address, bytes });
        }
        let mut all: Vec<(&str, u64, u64)> = Vec::new();
        if space == Space::Team {
            let dynamic_bytes = self.grid.launch.dynamic_shared_bytes.into();
            let symbols = &self.grid.program.symbols;
            let statics = symbols.shared.iter().map(|it| &symbols.variables[*it]);
            all.extend(statics.chain(symbols.variables.iter().find(|it| it.is_dynamic)).map(
                |it| {
                    let bytes = if it.is_dynamic { dynamic_bytes } else { it.bytes };
                    (&*it.name, it.address.unwrap_or(0), bytes)
                },
            ));
        } else {
            for (frame, _) in self.warp.chain(group.frame, group.pc) {
                let locals = frame.function.locals.iter();
                all.extend(
                    locals.map(|(name, it)| {
                        (&**name, (frame.base + it.offset).into(), it.bytes.into())
                    }),
                );
            }
        }
        let distance = |&(_, start, bytes): &(&str, u64, u64)| {
            start
                .saturating_sub(address)
                .max(address.saturating_sub((start + bytes).saturating_sub(1)))
        };
        let (name, address, bytes) =
            all.into_iter().filter(|it| distance(it) <= NEAR).min_by_key(distance)?;
        Some(Object { name: Some(name.to_owned()), space, address, bytes })
    }

    /// The fault for an access. With no `problem`, no object holds it.
    #[cold]
    fn bad_access(
        &self,
        group: &Group,
        request: Request,
        problem: Option<AccessProblem>,
    ) -> Box<Fault> {
        let Request { kind, bytes, lane, .. } = request;
        let (aperture, address) = self.classify(request.addressing, request.address);
        let variable =
            |space| (space, self.nearest_variable(group, space, address).map(|it| (it, false)));
        let (space, nearest) = match aperture {
            None => (Space::Global, self.grid.device.nearest(address)),
            Some(Aperture::Shared) => variable(Space::Team),
            Some(Aperture::Local) => variable(Space::Private),
            Some(Aperture::Parameter) => {
                let (name, space) = (Some("the kernel's parameters".to_owned()), Space::Global);
                let object = Object { name, space, address: 0, bytes: self.grid.argument_bytes };
                (space, Some((object, false)))
            }
        };
        let problem = problem.unwrap_or(match nearest {
            None => AccessProblem::Wild,
            Some((_, true)) => AccessProblem::Freed,
            Some((_, false)) => AccessProblem::OutOfBounds,
        });
        let object = nearest.map(|(object, _)| object);
        let access = BadAccess { problem, kind, space, address, bytes, object };
        self.fault(group, lane, FaultKind::Access(access))
    }
}

/// Answers a sink's questions about the accesses of a group.
pub struct Surroundings<'p, 't, 'l>(pub &'p Processor<'t, 'l>, pub &'p Group);

impl Context for Surroundings<'_, '_, '_> {
    fn callers(&self) -> Vec<Site> {
        self.0.warp.sites(self.1).skip(1).collect()
    }

    fn object(&self, space: Space, address: u64) -> Option<Object> {
        if space == Space::Global {
            return self.0.grid.device.object(address);
        }
        let nearest = self.0.nearest_variable(self.1, space, address);
        nearest.filter(|it| address.wrapping_sub(it.address) < it.bytes)
    }
}

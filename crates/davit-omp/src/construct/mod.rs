//! The device constructs: `target`, `target data`, `enter data`, `exit data` and `update`.

mod gpu_region;
mod kernel_language;
mod nowait;
mod region;
mod replay;

pub use kernel_language::launch_kernel;
pub use nowait::resume_region;
pub use region::target_region;
pub use replay::StandaloneKernel;

use std::cell::{Cell, RefCell};
use std::sync::LazyLock;

use davit::{Arena, Direction};

use crate::device::transfer::{self, Stage};
use crate::device::{Device, gpu};
use crate::diagnostics::{Failure, read_or_end};
use crate::events::{self, Event};
use crate::host::libomp;
use crate::mapping::{Plan, StridedShape};
use crate::module::kernel::KernelCache;
use crate::setting::SWITCH;
use crate::{Construct, ConstructKind, Item, MapType, Site, requires, startup};

/// A thread keeps its lists between constructs, unless one had more items than this.
const KEPT_ITEMS: usize = 1 << 16;

/// A strided list item of `target update`.
pub struct Section {
    /// Its first element.
    item: Item,
    shape: StridedShape,
}

impl Section {
    /// The section of `first` alone.
    pub fn new(first: Item) -> Self {
        Self { item: first, shape: StridedShape::of_element(first.bytes) }
    }

    /// The item from its first byte to its last, gaps included.
    pub fn whole(&self) -> Item {
        Item { bytes: self.shape.to_extent(), ..self.item }
    }

    /// An item for each contiguous run of its elements.
    pub fn rows(&self) -> impl Iterator<Item = Item> {
        let Self { item, shape } = self;
        let rows =
            shape.boxes(Direction::ToDevice, item.begin, item.begin).flat_map(|each| each.rows());
        rows.map(|row| Item { begin: row.from, bytes: row.bytes, ..*item })
    }

    /// Adds the next dimension outwards.
    pub fn repeat(&mut self, count: usize, stride: usize) {
        self.shape.repeat(count, stride, stride);
    }
}

/// The list items of a construct.
#[derive(Default)]
pub struct List {
    /// The items, with mappers expanded.
    pub items: Vec<Item>,
    /// The strided items.
    pub sections: Vec<Section>,
}

/// What a thread reuses from one construct to the next.
#[derive(Default)]
struct Scratch {
    list: List,
    plan: Plan<Arena>,
    words: Vec<u64>,
    kernels: KernelCache,
    created: Vec<u32>,
    copies: RefCell<Vec<events::Copy>>,
}

/// A construct that a mapper, a kernel or a late destructor starts gets new scratch space.
#[inline(always)]
fn with_scratch<T>(work: impl FnOnce(&mut Scratch) -> T) -> T {
    thread_local! {
        static SCRATCH: Cell<Option<Box<Scratch>>> = const { Cell::new(None) };
    }
    #[cold]
    fn fresh() -> Box<Scratch> {
        Box::default()
    }
    let mut scratch = SCRATCH.try_with(Cell::take).ok().flatten().unwrap_or_else(fresh);
    scratch.list.items.clear();
    let result = work(&mut scratch);
    if scratch.list.items.len() <= KEPT_ITEMS {
        let _ = SCRATCH.try_with(|kept| kept.set(Some(scratch)));
    }
    result
}

impl Construct {
    /// Its device; `None` if it runs on the host, by choice or as a fallback.
    #[inline(always)]
    fn select(&self, caller: usize) -> Option<&'static Device> {
        let number = resolve(self.device);
        match startup::select(number, caller) {
            Ok(Some(device)) => Some(device),
            other => self.stay_on_host(number, caller, other.err()),
        }
    }

    #[cold]
    fn stay_on_host(
        &self,
        number: i64,
        caller: usize,
        failure: Option<Box<Failure>>,
    ) -> Option<&'static Device> {
        // With no device, number 0 is the host's, though the program hardly meant that.
        let absence = if number >= 0 { startup::absence(caller) } else { None };
        if let Some(failure) = absence.or(failure) {
            failure.fall_back_or_end(self.site, false);
        }
        None
    }

    #[inline(always)]
    fn announced<T>(&self, device: &Device, items: &[Item], work: impl FnOnce() -> T) -> T {
        events::around(
            |phase| Event::Construct { phase, construct: self, device: device.number, items },
            work,
        )
    }

    #[inline(always)]
    fn stage<'a>(&self, device: &'a Device, items: &'a [Item], entering: bool) -> Stage<'a> {
        Stage { device, items, site: self.site, entering }
    }
}

impl Stage<'_> {
    #[inline(always)]
    unsafe fn enter(self, plan: &mut Plan<Arena>) -> Result<(), Box<Failure>> {
        if self.device.merges_copies() {
            // SAFETY: the caller's promise.
            return unsafe { gpu::enter_data(self, plan) };
        }
        let planned = self.device.table.enter(self.items, self.site, requires::is_unified(), plan);
        // SAFETY: the caller's promise.
        unsafe { self.carry_out(planned.map_err(self.refused())?, plan) }
    }

    #[inline(always)]
    unsafe fn exit(self, plan: &mut Plan<Arena>) -> Result<(), Box<Failure>> {
        let planned = self.device.table.exit(self.items, requires::is_unified(), plan);
        // SAFETY: the caller's promise.
        unsafe { self.carry_out(planned.map_err(self.refused())?, plan) }
    }

    #[inline(always)]
    unsafe fn leave(self, plan: &mut Plan<Arena>) -> Result<(), Box<Failure>> {
        let planned = self.device.table.leave(self.items, plan);
        // SAFETY: the caller's promise.
        unsafe { self.carry_out(planned.map_err(self.refused())?, plan) }
    }

    #[inline(always)]
    unsafe fn update(self, plan: &mut Plan<Arena>) -> Result<(), Box<Failure>> {
        let planned = self.device.table.update(self.items, requires::is_unified(), plan);
        // SAFETY: the caller's promise.
        unsafe { self.carry_out(planned.map_err(self.refused())?, plan) }
    }

    /// One strided copy if the section's extent is plain mapped data, else a copy for each row.
    #[inline(never)]
    unsafe fn update_section(
        self,
        section: &Section,
        plan: &mut Plan<Arena>,
    ) -> Result<(), Box<Failure>> {
        let Section { item, shape } = section;
        if shape.bytes() == 0 {
            return Ok(());
        }
        let map_type = item.map_type.without(MapType::PRESENT);
        let whole = [Item { map_type, ..section.whole() }];
        let stage = Stage { items: &whole, ..self };
        let locked = self.device.table.update(&whole, true, plan).map_err(stage.refused())?;
        if matches!(plan.steps[..], [step] if step.bytes == whole[0].bytes) {
            // SAFETY: the caller's promise.
            return unsafe { stage.carry_out_strided(locked, plan, shape) };
        }
        drop(locked);
        if plan.steps.is_empty() && !item.map_type.has(MapType::PRESENT) {
            return Ok(());
        }
        check_extent(&whole[0], self.site);
        // SAFETY: the caller's promise.
        section.rows().try_for_each(|row| unsafe { Stage { items: &[row], ..self }.update(plan) })
    }
}

/// Ends the program if a large item is not all within its memory. Call it before visiting each
/// element or row of the item.
#[inline]
pub fn check_extent(item: &Item, site: Site) {
    const UNCHECKED_BYTES: usize = 16 << 20;
    const PAGE: usize = 4096;
    if item.bytes <= UNCHECKED_BYTES {
        return;
    }
    let (page, bytes) = (item.begin / PAGE * PAGE, item.bytes.saturating_add(item.begin % PAGE));
    // SAFETY: with this flag the call changes nothing. It fails if the range has a hole.
    if bytes > isize::MAX as usize || unsafe { libc::msync(page as _, bytes, libc::MS_ASYNC) } != 0
    {
        Failure::of_wild_extent(item).end_program(site);
    }
}

/// Whether the user asks for every attachment to act as if it had `always`.
#[inline(always)]
pub fn attaches_always() -> bool {
    static SETTING: LazyLock<bool> = LazyLock::new(|| {
        read_or_end(&SWITCH, "LIBOMPTARGET_TREAT_ATTACH_AUTO_AS_ALWAYS").unwrap_or(false)
    });
    *SETTING
}

/// Runs a `target update` of one range in one direction, as in a halo exchange, if it needs no
/// list and no plan. Otherwise returns `false` having done nothing.
///
/// # Safety
/// The range is valid host memory.
#[inline(always)]
pub unsafe fn simple_update(device: i64, host: usize, bytes: usize, to_device: bool) -> bool {
    // SAFETY: the caller's promise.
    startup::ready(resolve(device)).is_some_and(
        #[inline(always)]
        |device| unsafe { transfer::update_quickly(device, host, bytes, to_device) },
    )
}

#[inline(always)]
fn resolve(device: i64) -> i64 {
    if device == -1 { libomp::default_device() } else { device }
}

/// Runs a data construct. `list` adds its items, and `give_back` gets the device's value for each
/// that asks for it. Neither is called if the construct is the host's.
///
/// # Safety
/// The items name valid host memory.
#[inline(always)]
pub unsafe fn data_construct(
    construct: &Construct,
    list: impl FnOnce(&mut List),
    mut give_back: impl FnMut(&Item, usize),
) {
    let Some(device) = construct.select(construct.site.0) else { return };
    let outcome = with_scratch(
        #[inline(always)]
        |scratch| {
            list(&mut scratch.list);
            let Scratch { list: List { items, sections }, plan, .. } = scratch;
            let stage = construct.stage(device, items, construct.kind == ConstructKind::Enter);
            // SAFETY: the caller's promise.
            construct.announced(
                device,
                items,
                #[inline(always)]
                || unsafe {
                    match construct.kind {
                        ConstructKind::Enter => {
                            stage.enter(plan)?;
                            let asking = items
                                .iter()
                                .zip(&plan.resolved)
                                .filter(|(i, _)| i.map_type.has(MapType::RETURN));
                            asking.for_each(|(item, resolved)| give_back(item, resolved.base));
                            Ok(())
                        }
                        ConstructKind::Update if sections.is_empty() => stage.update(plan),
                        ConstructKind::Update => {
                            sections
                                .drain(..)
                                .try_for_each(|section| stage.update_section(&section, plan))?;
                            stage.update(plan)
                        }
                        ConstructKind::Exit | ConstructKind::Region => stage.exit(plan),
                    }
                },
            )
        },
    );
    // Later regions would run on the device without the data, so there is no falling back.
    if let Err(failure) = outcome {
        failure.end_program(construct.site);
    }
}

//! `target`: entering, launching and leaving, the short way where the list allows it.

use super::{List, Scratch, with_scratch};
use crate::device::{Device, transfer};
use crate::diagnostics::Failure;
use crate::events::{self, Event, FastPathSummary, Phase};
use crate::module::kernel::TargetKernel;
use crate::{Construct, ConstructKind, Launch, MapType, PlainList, requires};

/// Runs a region on its device, or returns `false` so that the caller runs it on the host. `plain`
/// is its list if that has no mappers; `list` adds its items for a kind of construct.
///
/// # Safety
/// The items name valid host memory, and are those that the compiler meant for the kernel.
#[inline(always)]
pub unsafe fn target_region(
    construct: &Construct,
    launch: &Launch,
    plain: Option<&impl PlainList>,
    list: impl Fn(ConstructKind, &mut List),
) -> bool {
    let Some(device) = construct.select(launch.key) else { return false };
    let outcome = with_scratch(
        #[inline(always)]
        |scratch| {
            // SAFETY: the caller's promise, and the module's own code is launching the kernel.
            unsafe {
                let region = Region {
                    construct,
                    launch,
                    device,
                    kernel: scratch.kernels.get(launch.key, device)?,
                };
                let is_quick =
                    device.copies_are_quick && !requires::is_unified() && !events::is_observed();
                match plain.filter(|_| !device.shared_variables().is_in_use()) {
                    Some(plain) if is_quick && region.enter_plain(plain, scratch) => {
                        region.run_plain(&list, scratch)
                    }
                    Some(plain)
                        if events::wants_summaries() && region.enter_summarized(plain, scratch) =>
                    {
                        region.run_summarized(&list, scratch)
                    }
                    _ => region.run_planned(&list, scratch).map_err(|failure| {
                        failure.in_kernel(region.kernel.name(), &scratch.list.items)
                    }),
                }
            }
        },
    );
    outcome
        .inspect_err(|failure| failure.fall_back_or_end(construct.site, device.holds_data()))
        .is_ok()
}

/// A region whose kernel has been found. Its methods need what [`target_region`] does.
struct Region<'a> {
    construct: &'a Construct,
    launch: &'a Launch,
    device: &'static Device,
    kernel: &'a TargetKernel,
}

impl Region<'_> {
    #[inline(always)]
    unsafe fn enter_plain(
        &self,
        list: &impl PlainList,
        Scratch { plan, words, .. }: &mut Scratch,
    ) -> bool {
        words.clear();
        words.push(0);
        // SAFETY: the caller's promise; the table calls it under the locks.
        self.device.table.enter_plain(list, self.construct.site, plan, words, |step| unsafe {
            transfer::take_step_quickly(step)
        })
    }

    #[inline(always)]
    unsafe fn run_plain(
        &self,
        list: &dyn Fn(ConstructKind, &mut List),
        scratch: &mut Scratch,
    ) -> Result<(), Box<Failure>> {
        // SAFETY: the caller's promise; the table copies under the locks.
        unsafe {
            self.kernel.run(self.device, self.launch, self.construct.site, &mut scratch.words)?;
            if !self
                .device
                .table
                .leave_plain(&scratch.plan, |step| transfer::take_step_quickly(step))
            {
                return self.exit_by_lookup(list, scratch);
            }
        }
        Ok(())
    }

    /// As `enter_plain`, for observers that take summaries.
    #[inline(never)]
    unsafe fn enter_summarized(&self, list: &impl PlainList, scratch: &mut Scratch) -> bool {
        let Self { construct, device, .. } = *self;
        if !device.copies_are_quick || requires::is_unified() {
            return false;
        }
        let Scratch { list: List { items, .. }, plan, words, created, copies, .. } = scratch;
        items.extend((0..list.count()).map(|position| list.item(position)));
        // A brief has an item for each argument, and neither attachments nor `always` copies.
        if items.iter().any(|it| it.map_type.has(MapType::ALWAYS | MapType::POINTER_AND_OBJECT)) {
            items.clear();
            return false;
        }
        copies.get_mut().clear();
        words.clear();
        words.push(0);
        events::emit(|| Event::FastPathTried);
        let stage = construct.stage(device, items, true);
        if !device.table.enter_plain(list, construct.site, plan, words, |step| {
            // SAFETY: the caller's promise; the table calls it under the locks.
            unsafe { transfer::take_step_quickly(step) };
            copies.borrow_mut().push(stage.describe(step));
        }) {
            items.clear();
            return false;
        }
        created.clear();
        created.extend(plan.creators());
        let summary =
            FastPathSummary { device: device.number, items, created, copies: copies.get_mut() };
        events::emit(|| Event::FastPathEntered(&summary));
        true
    }

    #[inline(never)]
    unsafe fn run_summarized(
        &self,
        list: &dyn Fn(ConstructKind, &mut List),
        scratch: &mut Scratch,
    ) -> Result<(), Box<Failure>> {
        let (construct, device, number) = (self.construct, self.device, self.device.number);
        // SAFETY: the caller's promise; the table copies under the locks.
        let outcome = unsafe {
            self.kernel.run(device, self.launch, self.construct.site, &mut scratch.words).and_then(
                |()| {
                    let Scratch { list: List { items, .. }, plan, created, copies, .. } = scratch;
                    copies.get_mut().clear();
                    let stage = construct.stage(device, items, false);
                    if !device.table.leave_plain(plan, |step| {
                        transfer::take_step_quickly(step);
                        copies.borrow_mut().push(stage.describe(step));
                    }) {
                        items.clear();
                        return self.exit_by_lookup(list, scratch);
                    }
                    let copies = copies.get_mut();
                    let summary = FastPathSummary { device: number, items, created, copies };
                    events::emit(|| Event::FastPathLeft(&summary));
                    Ok(())
                },
            )
        };
        let items = &scratch.list.items;
        events::emit(|| Event::Construct { phase: Phase::End, construct, device: number, items });
        outcome
    }

    #[cold]
    unsafe fn exit_by_lookup(
        &self,
        list: &dyn Fn(ConstructKind, &mut List),
        scratch: &mut Scratch,
    ) -> Result<(), Box<Failure>> {
        list(ConstructKind::Exit, &mut scratch.list);
        // SAFETY: the caller's promise.
        unsafe {
            self.construct.stage(self.device, &scratch.list.items, false).exit(&mut scratch.plan)
        }
    }

    #[inline(never)]
    unsafe fn run_planned(
        &self,
        list: &dyn Fn(ConstructKind, &mut List),
        scratch: &mut Scratch,
    ) -> Result<(), Box<Failure>> {
        let Self { construct, launch, device, kernel } = *self;
        list(ConstructKind::Region, &mut scratch.list);
        let Scratch { list: List { items, .. }, plan, words, .. } = scratch;
        if let Some(kernel) = kernel.on_grid().filter(|_| device.merges_copies())
            && let Some(_region) = device.shared_variables().skip_turn(&self.kernel.reach)
        {
            // SAFETY: the caller's promise.
            return unsafe {
                super::gpu_region::run_region(
                    construct,
                    device,
                    (kernel, launch),
                    items,
                    plan,
                    words,
                )
            };
        }
        // SAFETY: the caller's promise.
        construct.announced(device, items, || unsafe {
            construct.stage(device, items, true).enter(plan)?;
            words.clear();
            words.push(0);
            for (item, resolved) in items.iter().zip(&plan.resolved) {
                if item.map_type.has(MapType::PARAMETER) {
                    words.push(kernel.reach.redirect(item, resolved.base) as u64);
                }
            }
            kernel.run(device, launch, construct.site, words)?;
            construct.stage(device, items, false).leave(plan)
        })
    }
}

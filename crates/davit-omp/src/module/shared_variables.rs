//! Variables that several modules define: inline and weak ones, common blocks, the static variables
//! of inline functions, and the pointers to `link` variables.
//!
//! The host has one such variable, but each image has a copy that its code addresses directly. The
//! copy of the first image is the [home](super::homes), which is mapped and lasts as long as any other.
//! To make the copies act as one, the device's regions run one at a time, each in its *turn*. Before a
//! turn, the other copies are made equal to the home, and after it, to the copy that the region changed.
//! Constructs that refer to the variable wait for the turn to end.
//!
//! That is right as long as a region uses only one copy, so the program is stopped at any sign that
//! it can reach two: in the images that it calls, in its parameters, or in the memory that those lead to.

use std::any::Any;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicIsize, Ordering};

use davit_process::lock::{Mutex, MutexGuard, Rank};
use davit_process::thread;

use super::homes::{Guests, Reach, unshareable};
use super::variables::Variable;
use super::{Image, registry, stored_addresses};
use crate::device::{Device, MAX_DEVICES};
use crate::diagnostics::Failure;

/// The variables that the images on one device share.
pub(crate) struct SharedVariables {
    is_in_use: AtomicBool,
    /// Set when a copy comes or goes, until the list is made anew.
    is_stale: AtomicBool,
    /// The regions that began without a turn and use a variable that may become shared.
    out_of_turn: AtomicIsize,
    /// Locked for the length of a turn.
    list: Mutex<Vec<Shared>>,
}

struct Shared {
    /// The home comes first.
    copies: Vec<Variable>,
    /// The indirect functions of the image of each copy, with that image's module.
    functions: Vec<(usize, u64)>,
    /// What every copy held when they were last made equal.
    value: Vec<u8>,
}

/// A region that runs without a turn.
pub(crate) struct OutOfTurn<'a>(Option<&'a AtomicIsize>);

impl OutOfTurn<'_> {
    /// Whether a library that comes to share a variable would wait for this region.
    pub fn is_awaited(&self) -> bool {
        self.0.is_some()
    }
}

impl Drop for OutOfTurn<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        if let Some(count) = self.0 {
            count.fetch_sub(1, Ordering::Release);
        }
    }
}

static BY_DEVICE: [SharedVariables; MAX_DEVICES] = [const { SharedVariables::new() }; _];

impl Device {
    #[inline(always)]
    pub fn shared_variables(&self) -> &'static SharedVariables {
        &BY_DEVICE[self.number]
    }
}

impl SharedVariables {
    const fn new() -> Self {
        Self {
            is_in_use: AtomicBool::new(false),
            is_stale: AtomicBool::new(false),
            out_of_turn: AtomicIsize::new(0),
            list: Mutex::new(Rank::SharedVariables, Vec::new()),
        }
    }

    /// Whether the device's regions take turns.
    #[inline(always)]
    pub fn is_in_use(&self) -> bool {
        self.is_in_use.load(Ordering::SeqCst)
    }

    /// `None` if the region must call [`take_turn`](Self::take_turn). Otherwise a library that
    /// comes to share one of its variables waits until the result is dropped.
    #[inline(always)]
    pub fn skip_turn(&self, reach: &Reach) -> Option<OutOfTurn<'_>> {
        if self.is_in_use() {
            return None;
        }
        if !reach.may_become_shared {
            return Some(OutOfTurn(None));
        }
        self.out_of_turn.fetch_add(1, Ordering::SeqCst);
        let region = OutOfTurn(Some(&self.out_of_turn));
        // Asked again, since a library that came in between may have missed the count.
        if self.is_in_use() { None } else { Some(region) }
    }

    /// In a forked child, forgets the regions of threads that it does not have.
    pub fn forget_other_threads(&self) {
        self.out_of_turn.store(0, Ordering::Relaxed);
    }

    /// Those of every device, since one may start before the registry is locked.
    pub fn hold_across_fork() -> impl Any {
        BY_DEVICE.iter().map(|shared| shared.list.lock()).collect::<Vec<_>>()
    }

    /// Finds the homes of a new image's variables among the `loaded` images. Call it under the
    /// registry's lock.
    pub fn join<'a>(
        &self,
        image: &Image,
        loaded: impl Iterator<Item = &'a Arc<Image>> + Clone,
    ) -> Result<(), Box<Failure>> {
        let guests = Guests::find(image, loaded)?;
        if guests.in_use().next().is_some() {
            self.is_stale.store(true, Ordering::Release);
            self.is_in_use.store(true, Ordering::SeqCst);
        }
        let _ = image.guests.set(guests);
        Ok(())
    }

    /// Waits until no turn can touch the copies of an image that has left the registry.
    pub fn leave(&self, image: &Image) {
        if image.guests().in_use().next().is_some() {
            self.is_stale.store(true, Ordering::Release);
            drop(self.list.lock());
        }
    }

    /// Waits for other regions, and brings the copies up to date for a kernel with these parameters.
    /// There is no turn to end if all that is shared is pointers, which only the host writes.
    pub fn take_turn<'a>(
        &'a self,
        device: &'a Device,
        reach: &'a Reach,
        parameters: &[u64],
    ) -> Result<Option<Turn<'a>>, Box<Failure>> {
        let mut list = self.list.lock();
        if self.is_stale.swap(false, Ordering::Acquire) {
            *list = self.rebuild_list(device, &list)?;
        }
        let mut turn = Turn::begin(list, device, reach, parameters);
        for shared in turn.list.iter().filter(|shared| !shared.home().is_pointer()) {
            shared.check_reach(reach, parameters)?;
        }
        turn.reconcile(|_| Some(0))?;
        Ok(turn.list.iter().any(|shared| !shared.home().is_pointer()).then_some(turn))
    }

    /// The list for the images that are loaded now, with each new copy equal to the old ones.
    fn rebuild_list(&self, device: &Device, old: &[Shared]) -> Result<Vec<Shared>, Box<Failure>> {
        let mut list = Vec::<Shared>::new();
        let records = registry::lock();
        for image in registry::images_on(&records, device) {
            for (copy, home) in image.guests().in_use() {
                let known = list.iter().position(|shared| shared.home().device == home.device);
                let shared = match known {
                    Some(position) => &mut list[position],
                    None => list.push_mut(Shared::new(home.clone())),
                };
                shared.copies.push(copy.clone());
            }
        }
        for image in registry::images_on(&records, device) {
            let is_user = |copy: &Variable| copy.user == Some(image.module);
            for shared in list.iter_mut().filter(|shared| shared.copies.iter().any(is_user)) {
                shared.functions.extend(image.indirect_functions().map(|at| (at, image.module)));
            }
        }
        // Under the registry's lock, so that it does not undo a `join`.
        self.is_in_use.store(!list.is_empty(), Ordering::Release);
        drop(records);
        // Polled, so that the end of a region costs only a subtraction.
        thread::poll_until(|| list.is_empty() || self.out_of_turn.load(Ordering::SeqCst) <= 0);

        for Shared { copies, value, .. } in &mut list {
            let known = |copy: &Variable| {
                let is_same = |it: &Variable| (it.device, it.user) == (copy.device, copy.user);
                old.iter().find(|shared| shared.copies.iter().any(is_same))
            };
            match copies[1..].iter().find_map(known) {
                Some(before) => value.clone_from(&before.value),
                None => copies[0].read(device, value)?,
            }
            for copy in copies[1..].iter().filter(|copy| known(copy).is_none()) {
                copy.write(device, value)?;
            }
        }
        list.iter().try_for_each(|shared| shared.check_pointers(&list))?;
        Ok(list)
    }
}

impl Shared {
    fn new(home: Variable) -> Self {
        Self { copies: vec![home], functions: Vec::new(), value: Vec::new() }
    }

    fn home(&self) -> &Variable {
        &self.copies[0]
    }

    /// Refuses a kernel that could use two copies, and so miss its own writes.
    fn check_reach(&self, reach: &Reach, parameters: &[u64]) -> Result<(), Box<Failure>> {
        let is_passed = |copy: &Variable| {
            parameters.iter().map(|&word| word as usize).any(|word| {
                copy.holds(word)
                    || copy.user.is_some_and(|user| self.functions.contains(&(word, user)))
            })
        };
        let mut reached = self.copies.iter().filter(|copy| reach.includes(copy) || is_passed(copy));
        match (reached.next(), reached.next()) {
            (Some(one), Some(other)) if reach.includes(one) && reach.includes(other) => {
                Err(unshareable(one, other, "this region's device code calls that of the other"))
            }
            (Some(one), Some(other)) => Err(unshareable(
                one,
                other,
                "this region is passed a device pointer or a function that leads to the other",
            )),
            _ => Ok(()),
        }
    }

    /// Refuses a value that points to one copy of a shared variable, and so is wrong beside the rest.
    fn check_pointers(&self, list: &[Self]) -> Result<(), Box<Failure>> {
        let copies = || list.iter().flat_map(|it| it.copies.iter().map(move |copy| (it, copy)));
        let start = copies().map(|(_, copy)| copy.device).min().unwrap_or(0);
        let end = copies().map(|(_, copy)| copy.device + copy.bytes).max().unwrap_or(0);
        let words = self.value.as_chunks().0.iter().map(|word| usize::from_ne_bytes(*word));
        let mut near = words.filter(|word| (start..end).contains(word));
        match near.find_map(|word| copies().find(|(_, copy)| copy.holds(word))) {
            Some((Self { copies, .. }, _)) => {
                let why = format!("`{}` holds the address of one of them", self.home().name);
                Err(unshareable(&copies[0], &copies[1], &why))
            }
            None => Ok(()),
        }
    }

    /// Spreads the value of the copy that has changed, which must be the one at `writer` if that is
    /// given. Says whether any had.
    fn reconcile(&mut self, writer: Option<usize>, device: &Device) -> Result<bool, Box<Failure>> {
        let (mut changed, mut contents, mut new_value) = (None, Vec::new(), Vec::new());
        let may_change = if self.home().is_pointer() { 1 } else { self.copies.len() };
        for (position, copy) in self.copies[..may_change].iter().enumerate() {
            copy.read(device, &mut contents)?;
            if contents == self.value {
                continue;
            }
            if let Some(other) = writer.or(changed).filter(|&other| other != position) {
                let why = "a region has written to another's copy through a pointer";
                return Err(unshareable(&self.copies[other], copy, why));
            }
            changed = Some(position);
            std::mem::swap(&mut contents, &mut new_value);
        }
        let Some(source) = changed else { return Ok(false) };
        self.value = new_value;
        let mut others = self.copies.iter().enumerate().filter(|(position, _)| *position != source);
        others.try_for_each(|(_, copy)| copy.write(device, &self.value)).map(|()| true)
    }
}

/// One region's sole use of the shared variables.
pub(crate) struct Turn<'a> {
    list: MutexGuard<'a, Vec<Shared>>,
    device: &'a Device,
    reach: &'a Reach,
    parameters: Vec<u64>,
}

impl<'a> Turn<'a> {
    fn begin(
        list: MutexGuard<'a, Vec<Shared>>,
        device: &'a Device,
        reach: &'a Reach,
        parameters: &[u64],
    ) -> Self {
        let turn = Self { list, device, reach, parameters: parameters.into() };
        turn.hold_back_constructs(true);
        turn
    }

    fn hold_back_constructs(&self, are_held: bool) {
        let hosts = self.list.iter().map(|shared| shared.home().host);
        hosts.for_each(|host| self.device.table.set_in_transit(host, are_held));
    }

    /// Returns the positions of the variables that had changed.
    fn reconcile(
        &mut self,
        writer: impl Fn(&Shared) -> Option<usize>,
    ) -> Result<Vec<usize>, Box<Failure>> {
        let mut changed = Vec::new();
        for position in 0..self.list.len() {
            let shared = &mut self.list[position];
            if shared.reconcile(writer(shared), self.device)? {
                self.list[position].check_pointers(&self.list)?;
                changed.push(position);
            }
        }
        Ok(changed)
    }

    /// Call it once the kernel has finished.
    pub fn end(mut self) -> Result<(), Box<Failure>> {
        let Self { reach, device, .. } = self;
        let own = |shared: &Shared| shared.copies.iter().position(|copy| reach.includes(copy));
        let changed = self.reconcile(own)?;
        for &position in &changed {
            let shared = &self.list[position];
            let home = shared.home();
            // What the region wrote by name, it may have meant to read through such a pointer.
            if let Some(guest @ 1..) = own(shared)
                && !home.is_pointer()
                && device.table.has_attachment(|address| home.holds(address))
            {
                let why = "a pointer is attached to one, and a region has changed the other";
                return Err(unshareable(home, &shared.copies[guest], why));
            }
        }
        self.check_stored_addresses(&changed)
    }

    /// Refuses a region that has changed one of these variables, and could have read another copy of it
    /// through an address that is kept in memory.
    fn check_stored_addresses(&self, changed: &[usize]) -> Result<(), Box<Failure>> {
        let changed = changed.iter().map(|&position| &self.list[position]);
        let changed: Vec<_> = changed.filter(|shared| !shared.home().is_pointer()).collect();
        if changed.is_empty() {
            return Ok(());
        }
        let records = registry::lock();
        let images = registry::images_on(&records, self.device);
        let images = images.filter(|image| self.reach.includes_module(image.module));
        let variables = images.flat_map(|image| &image.variables.writable);
        let variables = variables.map(|it| (it.device, it.device + it.bytes)).collect();
        drop(records);

        // For each variable, whether the region can get at each copy.
        let by_name =
            |shared: &&Shared| shared.copies.iter().map(|it| self.reach.includes(it)).collect();
        let mut reached: Vec<Vec<bool>> = changed.iter().map(by_name).collect();
        stored_addresses::for_each_reachable_word(
            self.device,
            &self.parameters,
            variables,
            |word| {
                for (shared, reached) in changed.iter().zip(&mut reached) {
                    if let Some(copy) = shared.copies.iter().position(|copy| copy.holds(word)) {
                        reached[copy] = true;
                    }
                }
            },
        );
        for (shared, reached) in changed.iter().zip(reached) {
            let mut copies =
                shared.copies.iter().zip(reached).filter(|(_, is_reached)| *is_reached);
            if let (Some((one, _)), Some((other, _))) = (copies.next(), copies.next()) {
                let why = "a region has changed one, and its data holds the address of the other";
                return Err(unshareable(one, other, why));
            }
        }
        Ok(())
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        self.hold_back_constructs(false);
    }
}

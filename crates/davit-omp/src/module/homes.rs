//! Which image's copy of a shared variable is its *home*, the one that is mapped, and which copies a
//! kernel uses. The first image to load has the home; the copies of later ones are *guests*.

use std::sync::Arc;

use super::Image;
use super::variables::Variable;
use crate::diagnostics::Failure;
use crate::{Item, Role};

/// The copies of one image that are not homes.
#[derive(Default)]
pub(super) struct Guests {
    /// Each with its home.
    copies: Vec<(Variable, Variable)>,
    /// The images that those homes are in.
    hosts: Vec<Arc<Image>>,
}

/// The copies that a kernel can address by name: those of its image and of the images it calls.
pub(crate) struct Reach {
    modules: Vec<u64>,
    /// Whether a library that is opened later could come to share one of their variables.
    pub(super) may_become_shared: bool,
    /// Those that are not homes, each with its home.
    guests: Vec<(Variable, Variable)>,
}

impl Guests {
    /// Those of a new image, given the images that its device has already.
    pub fn find<'a>(
        image: &Image,
        loaded: impl Iterator<Item = &'a Arc<Image>> + Clone,
    ) -> Result<Self, Box<Failure>> {
        let mut guests = Self::default();
        for copy in &image.variables.writable {
            let mut others = loaded.clone();
            let Some((other, home)) = others.find_map(|it| Some((it, it.home_of(copy.host)?)))
            else {
                continue;
            };
            if copy.bytes != home.bytes {
                return Err(unshareable(copy, home, "their sizes differ"));
            }
            // They would run outside any turn, and once for each copy.
            if image.has_constructors_or_destructors && copy.user.is_some() && !copy.is_pointer() {
                let why = format!(
                    "the device code of {} has constructors or destructors, which may use it",
                    copy.owner
                );
                return Err(unshareable(copy, home, &why));
            }
            guests.copies.push((copy.clone(), home.clone()));
            let mut hosts = other.guests().hosts.iter().chain([other]);
            guests.hosts.extend(hosts.find(|host| host.owns(home)).cloned());
        }
        Ok(guests)
    }

    /// Those that are not stand-ins, each with its home.
    pub fn in_use(&self) -> impl Iterator<Item = &(Variable, Variable)> {
        self.copies.iter().filter(|(copy, _)| copy.user.is_some())
    }
}

impl Image {
    pub(super) fn guests(&self) -> &Guests {
        self.guests.get().expect("it has joined the device's images")
    }

    fn owns(&self, copy: &Variable) -> bool {
        self.variables.writable_at(copy.host).is_some_and(|own| own.device == copy.device)
    }

    fn home_of(&self, host: usize) -> Option<&Variable> {
        let own = self.variables.writable_at(host)?;
        let guest = self.guests().copies.iter().find(|(copy, _)| copy.device == own.device);
        Some(guest.map_or(own, |(_, home)| home))
    }
}

impl Reach {
    pub(super) fn of(images: &[&Image]) -> Self {
        let guests = images.iter().flat_map(|image| image.guests().in_use());
        Self {
            may_become_shared: images.iter().any(|image| image.variables.may_become_shared),
            modules: images.iter().map(|image| image.module).collect(),
            guests: guests.cloned().collect(),
        }
    }

    pub(super) fn includes_module(&self, module: u64) -> bool {
        self.modules.contains(&module)
    }

    pub(super) fn includes(&self, copy: &Variable) -> bool {
        copy.user.is_some_and(|module| self.modules.contains(&module))
    }

    /// The kernel's parameter for an item: `base`, moved from a home to the copy that it uses by name.
    #[inline(always)]
    pub fn redirect(&self, item: &Item, base: usize) -> usize {
        let first = base.wrapping_add(item.begin.wrapping_sub(item.base));
        let mut guests = self.guests.iter().filter(|_| item.role != Role::Literal);
        guests
            .find(|(_, home)| home.holds(first))
            .map_or(base, |(copy, home)| base.wrapping_add(copy.device.wrapping_sub(home.device)))
    }
}

pub(super) fn unshareable(one: &Variable, other: &Variable, why: &str) -> Box<Failure> {
    let name = &one.name;
    let what = format!(
        "{} and {} each have a device copy of `{name}`, and the two cannot act as one: {why}",
        one.owner, other.owner
    );
    let help = format!(
        "define `{name}` in only one library, not as an inline or weak variable, or link the \
         libraries that use it statically"
    );
    Box::new(Failure::new(what, help))
}

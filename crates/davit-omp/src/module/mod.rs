//! Modules: the executables and shared libraries that have device code, with their images on each
//! device, and the kernels and `declare target` variables in those.
//!
//! | File | Job |
//! |---|---|
//! | `registry` | The modules that are registered, and their images on each device. |
//! | `loading` | Loading an image exactly once; `linking`, `constants` and `gpu_image` are its steps. |
//! | `image`, `kernel`, `variables`, `lambdas` | A loaded image, and what is found in it. |
//! | `homes`, `shared_variables`, `stored_addresses` | Variables that several images define. |
//! | `drivers`, `default_device` | What must be done as early as registration. |

mod constants;
mod default_device;
mod drivers;
mod gpu_image;
mod homes;
mod image;
pub(crate) mod kernel;
mod lambdas;
mod linking;
mod loading;
pub(crate) mod registry;
mod shared_variables;
mod stored_addresses;
mod variables;

use std::collections::HashMap;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering};

use davit::{Direction, Error, ErrorKind, Program, Transfer};
use davit_llvm::Dialect;
use davit_llvm::entries::is_reference;
use davit_process::loader::{self, Object};
use davit_process::lock::{Rank, RwLock};

use crate::device::{Device, find_symbol};
use crate::diagnostics::Failure;
use crate::{Entry, EntryKind};
pub(crate) use homes::Reach;
pub(crate) use image::Image;
pub(crate) use shared_variables::SharedVariables;

const WORD: usize = size_of::<usize>();

pub(crate) struct Module {
    pub id: u64,
    /// The address that it was registered by.
    pub key: usize,
    /// `None` for a tool's module on the heap.
    pub object: Option<Object>,
    /// The releases of LLVM that may have built it.
    pub dialect: Dialect,
    /// Whether it has variables or indirect functions, which are mapped before any construct runs.
    pub has_data: bool,
    images: Vec<&'static [u8]>,
    entries: Vec<Entry>,
    /// By address, what the variables that do not start as zeros held before the module's
    /// constructors ran. It is needed for those that an image turns out to lack.
    initial_values: HashMap<usize, Vec<u8>>,
    /// Set by unregistering, after which the images and names may be unmapped at any moment.
    is_retired: RwLock<bool>,
    kernel_indices: OnceLock<HashMap<usize, usize>>,
}

/// A copy of what loading needs, which stays valid whatever happens to the module.
pub(crate) struct Source {
    pub image: Vec<u8>,
    /// Every entry but the kernels, with its name.
    pub data: Vec<(Entry, String)>,
}

impl Source {
    /// The table by which device code translates a host address that it calls through: a host and a
    /// device address for each `indirect` function and each slot of a virtual table, sorted by the first.
    pub fn indirect_calls(&self, program: &Program) -> davit::Result<Vec<[usize; 2]>> {
        let mut pairs = Vec::new();
        for (entry, name) in &self.data {
            let slots = match entry.kind {
                EntryKind::IndirectFunction => 1,
                EntryKind::VirtualTable => entry.bytes / WORD,
                _ => continue,
            };
            let Some(first) = held_address(program, name)? else { continue };
            pairs.extend((0..slots).map(|slot| [entry.address + slot * WORD, first + slot * WORD]));
        }
        pairs.sort_unstable();
        pairs.dedup_by_key(|[host, _]| *host);
        Ok(pairs)
    }
}

/// The device address of an indirect function or a virtual table, which the entry's symbol holds.
fn held_address(program: &Program, name: &str) -> davit::Result<Option<usize>> {
    let Some(holder) = find_symbol(program, name)?.filter(|holder| holder.bytes >= WORD) else {
        return Ok(None);
    };
    let mut address = 0_usize;
    let (direction, to, from) = (Direction::ToHost, &raw mut address as usize, holder.address);
    // SAFETY: both sides hold an address.
    unsafe { program.device().copy_raw(&Transfer { direction, to, from, bytes: WORD }) }?;
    Ok(Some(address))
}

impl Module {
    pub fn new(
        key: usize,
        dialect: Dialect,
        images: Vec<&'static [u8]>,
        entries: Vec<Entry>,
    ) -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        let variables = entries.iter().filter(|entry| entry.kind == EntryKind::Variable);
        let initial_values = variables
            .filter_map(|it| Some((it.address, loader::copy_if_initialized(it.address, it.bytes)?)))
            .collect();
        Self {
            id: NEXT_ID.fetch_add(1, Ordering::Relaxed),
            key,
            object: loader::object_at(key),
            dialect,
            has_data: entries.iter().any(|entry| entry.kind != EntryKind::Kernel),
            images,
            entries,
            initial_values,
            is_retired: RwLock::new(Rank::ModuleImages, false),
            kernel_indices: OnceLock::new(),
        }
    }

    pub fn path(&self) -> &str {
        self.object.as_ref().map_or("", |object| &object.path)
    }

    /// What to call it in a message.
    pub fn title(&self) -> &str {
        if self.path().is_empty() { "the program" } else { self.path() }
    }

    pub fn unusable_on(&self, device: &Device, cause: &Error) -> Box<Failure> {
        Box::new(Failure::of_image(self.title(), &format!("device {}", device.number), cause))
    }

    pub fn holds(&self, address: usize) -> bool {
        self.object.as_ref().is_some_and(|object| object.span.contains(&address))
    }

    fn has_variable_at(&self, address: usize) -> bool {
        self.entries.iter().any(|it| it.kind == EntryKind::Variable && it.address == address)
    }

    pub fn has_entries(&self) -> bool {
        !self.entries.is_empty()
    }

    pub fn is_executable(&self) -> bool {
        self.object.as_ref().is_some_and(|object| object.path.is_empty())
    }

    /// Marks it as unregistered. This waits only for threads that are reading its images.
    pub fn retire(&self) {
        *self.is_retired.write() = true;
    }

    pub fn is_retired(&self) -> bool {
        *self.is_retired.read()
    }

    /// Whether it is retired and its library has really been unloaded.
    pub fn is_gone(&self) -> bool {
        self.is_retired() && (self.object.is_none() || loader::object_at(self.key) != self.object)
    }

    /// Reads the images, if they are sure to be mapped: the module is not retired, or `caller` is
    /// an address in it, which shows that its own code is running.
    pub fn with_images<T>(&self, caller: usize, read: impl FnOnce(&[&[u8]]) -> T) -> Option<T> {
        let is_retired = self.is_retired.read();
        (!*is_retired || self.holds(caller)).then(|| read(&self.images))
    }

    /// Whether it has an image for a platform, and none of host code.
    pub fn needs(&self, platform: &davit::Platform, caller: usize) -> bool {
        let mut cpus = davit::platforms().iter().filter(|it| it.capabilities().runs_host_code);
        let verdict = self.with_images(caller, |images| {
            let is_for =
                |platform: &davit::Platform| images.iter().any(|it| platform.recognizes(it));
            is_for(platform) && !cpus.any(is_for)
        });
        verdict == Some(true)
    }

    /// The first image that the device can run, or why it can run none.
    pub fn image_for<'a>(images: &[&'a [u8]], device: davit::Device) -> davit::Result<&'a [u8]> {
        let mut closest = Error::new(ErrorKind::IncompatibleImage, "there is no image");
        let mut is_recognized = false;
        for image in images {
            let Err(cause) = device.check_image(image) else { return Ok(image) };
            if !is_recognized {
                (closest, is_recognized) = (cause, device.platform().recognizes(image));
            }
        }
        Err(closest)
    }

    pub fn source_for(
        &self,
        device: davit::Device,
        caller: usize,
    ) -> Option<davit::Result<Source>> {
        self.with_images(caller, |images| {
            let data = self.entries.iter().filter(|entry| entry.kind != EntryKind::Kernel);
            let data = data.map(|entry| (*entry, entry.name.to_string_lossy().into())).collect();
            Ok(Source { image: Self::image_for(images, device)?.to_vec(), data })
        })
    }

    /// The position of the kernel that is launched by this key.
    pub fn kernel_index(&self, key: usize) -> Option<usize> {
        let indices = self.kernel_indices.get_or_init(|| {
            let kernels =
                self.entries.iter().enumerate().filter(|(_, e)| e.kind == EntryKind::Kernel);
            kernels.map(|(index, entry)| (entry.address, index)).collect()
        });
        indices.get(&key).copied()
    }
}

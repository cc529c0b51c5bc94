//! Finding a module's `declare target` variables in a loaded image.

use std::ffi::CString;

use davit::{Allocation, Direction, Error, ErrorKind, MemoryKind, Program, Transfer};
use davit_process::loader::{self, Exports, WritableData};

use super::{Module, Source, is_reference};
use crate::device::{Device, find_symbol};
use crate::diagnostics::Failure;
use crate::{Entry, EntryKind, Label, Lifetime, Mapping, Site, requires, symbols};

const PAGE_BYTES: usize = 4096;

/// One image's copy of a variable that is not constant.
#[derive(Clone)]
pub(crate) struct Variable {
    pub name: String,
    /// What tells it from other variables of that name.
    pub host: usize,
    pub device: usize,
    pub bytes: usize,
    /// The module whose code addresses this copy, unless it is a stand-in.
    pub user: Option<u64>,
    /// What to call that module in a message.
    pub owner: String,
}

impl Variable {
    /// Whether it is the pointer to a `link` variable.
    pub(super) fn is_pointer(&self) -> bool {
        is_reference(&self.name)
    }

    /// Only through such a symbol can another library get the same variable on the host.
    fn is_exported_by_host(&self) -> bool {
        let name = CString::new(&*self.name).unwrap_or_default();
        let its_symbol =
            |object: &Exports<'_>| object.address_of(&name).filter(|&at| at == self.host);
        loader::find_exports(its_symbol).is_some()
    }

    pub(super) fn holds(&self, address: usize) -> bool {
        (self.device..self.device + self.bytes).contains(&address)
    }

    pub(super) fn read(&self, device: &Device, into: &mut Vec<u8>) -> Result<(), Box<Failure>> {
        into.resize(self.bytes, 0);
        // SAFETY: the buffer has the variable's size.
        unsafe { self.copy(device, Direction::ToHost, into.as_mut_ptr() as usize, self.device) }
    }

    pub(super) fn write(&self, device: &Device, value: &[u8]) -> Result<(), Box<Failure>> {
        assert_eq!(value.len(), self.bytes);
        // SAFETY: the value has the variable's size, and the variable is writable.
        unsafe { self.copy(device, Direction::ToDevice, self.device, value.as_ptr() as usize) }
    }

    /// # Safety
    /// One side is the variable, and the other is host memory of its size.
    unsafe fn copy(
        &self,
        device: &Device,
        direction: Direction,
        to: usize,
        from: usize,
    ) -> Result<(), Box<Failure>> {
        // SAFETY: the caller vouches for the host's side. The variable's image is unloaded only once it is
        // off the list of shared variables, and never during a turn.
        unsafe { device.device.copy_raw(&Transfer { direction, to, from, bytes: self.bytes }) }
            .map_err(|cause| Failure::of_device("a copy", device.number, &cause))
    }
}

#[derive(Default)]
pub(crate) struct Variables {
    /// Those that the image has.
    pub defined: Vec<Mapping>,
    /// Storage for those that it lacks because no device code names them. They are present all the
    /// same, and may be updated or reached through a pointer.
    stand_ins: Vec<(Mapping, Allocation)>,
    /// Those of both kinds that can change, and static locals, in the order of their host addresses.
    pub(super) writable: Vec<Variable>,
    /// Whether a library that is opened later could come to share one of those.
    pub(super) may_become_shared: bool,
}

pub(super) fn global_mapping(entry: &Entry, device: usize) -> Mapping {
    Mapping {
        begin: entry.address,
        end: entry.address + entry.bytes,
        base: entry.address,
        device,
        count: 0,
        holds: 0,
        lifetime: Lifetime::Global,
        name: Label(entry.name.as_ptr() as usize),
        site: Site::NONE,
    }
}

impl Variables {
    pub(super) fn find(module: &Module, source: &Source, program: &Program) -> davit::Result<Self> {
        let mut found = Self::default();
        let mut note = |name: &str, host, device, bytes, user| {
            let (name, owner) = (name.into(), module.title().into());
            found.writable.push(Variable { name, host, device, bytes, user, owner });
        };
        let entries = source.data.iter().filter(|(entry, _)| entry.kind == EntryKind::Variable);
        for (entry, name) in entries {
            // A driver that cannot look variables up would leave them unmapped, so that is an error.
            let symbol = match program.symbol(name) {
                Err(absent) if absent.kind() == ErrorKind::NotFound => {
                    // Only device code reads the pointer to a `link` variable.
                    if !is_reference(name) {
                        refuse_if_hidden(module, source, name);
                        let storage = stand_in(module, entry, program.device())?;
                        note(name, entry.address, storage.address(), entry.bytes, None);
                        found.stand_ins.push((global_mapping(entry, storage.address()), storage));
                    }
                    continue;
                }
                symbol => symbol?,
            };
            if symbol.bytes != 0 && symbol.bytes < entry.bytes {
                let sizes =
                    format!("{} bytes on the host but {} on the device", entry.bytes, symbol.bytes);
                return Err(Error::new(ErrorKind::InvalidImage, format!("`{name}` has {sizes}")));
            }
            found.defined.push(global_mapping(entry, symbol.address));
            if is_reference(name) && requires::is_unified() {
                // The variable itself stays on the host, and device code reaches it from here.
                let host = loader::word_at(entry.address).unwrap_or(0);
                // SAFETY: the symbol is a pointer in the new image.
                unsafe {
                    crate::device::transfer::write_words(program.device(), symbol.address, &[host])
                }?;
            } else {
                note(name, entry.address, symbol.address, entry.bytes, Some(module.id));
            }
        }
        // These have no entries, since no construct can name them, but libraries can share them.
        for name in symbols::weak_static_locals(&source.image) {
            // An executable addresses its own without the loader, and shares it by exporting it.
            let own =
                |object: &Exports<'_>| object.address_of(&name).filter(|&at| module.holds(at));
            let exported = || loader::find_exports(own);
            let host = loader::bound_variable(module.key, &name).or_else(exported);
            let name = name.to_string_lossy();
            if let Some((host, symbol)) = host.zip(find_symbol(program, &name)?) {
                note(&name, host, symbol.address, symbol.bytes, Some(module.id));
            }
        }
        if !found.writable.is_empty() {
            let data = WritableData::now();
            found.writable.retain(|variable| data.contains(variable.host));
            found.writable.sort_by_key(|variable| variable.host);
            found.writable.dedup_by_key(|variable| variable.host);
            let mut own = found.writable.iter().filter(|variable| !variable.is_pointer());
            found.may_become_shared = own.any(Variable::is_exported_by_host);
        }
        Ok(found)
    }

    pub fn mappings(&self) -> impl Iterator<Item = &Mapping> {
        self.defined.iter().chain(self.stand_ins.iter().map(|(mapping, _)| mapping))
    }

    pub fn writable_at(&self, host: usize) -> Option<&Variable> {
        let position = self.writable.binary_search_by_key(&host, |variable| variable.host);
        Some(&self.writable[position.ok()?])
    }
}

/// A stand-in would be wrong for a variable that device code uses but the image does not export.
fn refuse_if_hidden(module: &Module, source: &Source, name: &str) {
    if symbols::mentions(&source.image, name) {
        Failure::new(
            format!(
                "the device code of {} uses the `declare target` variable `{name}` but does not \
                 export it, so maps and updates cannot reach it",
                module.title()
            ),
            "define it for the device as for the host, and link the device code without options \
             that hide symbols, such as --version-script and --exclude-libs",
        )
        .end_program(Site::NONE);
    }
}

fn stand_in(module: &Module, entry: &Entry, device: davit::Device) -> davit::Result<Allocation> {
    let (bytes, align) = (entry.bytes, 1 << (entry.address | PAGE_BYTES).trailing_zeros());
    let storage = device.allocate(MemoryKind::Device, bytes, align)?;
    let (direction, to) = (Direction::ToDevice, storage.address());
    // SAFETY: the storage and the initial value both have the variable's size.
    unsafe {
        match module.initial_values.get(&entry.address).filter(|value| value.len() == bytes) {
            Some(value) => {
                device.copy_raw(&Transfer { direction, to, from: value.as_ptr() as usize, bytes })
            }
            None => device.fill_raw(to, bytes, &[0]),
        }
    }?;
    Ok(storage)
}

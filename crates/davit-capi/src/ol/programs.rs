//! Programs and their symbols.

use std::collections::BTreeMap;
use std::ffi::c_char;
use std::sync::Arc;

use davit::{Kernel, Program, Symbol};

use super::abi::{Handle, In, Out};
use super::devices::Place;
use super::enums::SymbolKind;
use super::failure::{Code, Outcome};
use super::session::{self, Session};

pub(super) struct ProgramEntry {
    program: Program,
    place: Place,
    /// By kind and name, so that asking again gives the same handle.
    symbols: BTreeMap<(SymbolKind, String), Handle>,
}

pub(super) struct SymbolEntry {
    pub(super) target: Target,
    place: Place,
}

pub(super) enum Target {
    Kernel(Kernel),
    Variable(Symbol),
}

pub(super) fn is_valid(device: Handle, image: In<u8>, bytes: usize, out: Out<bool>) -> Outcome {
    let (place, image) = (Place::of(device)?, image.slice(bytes, "the image")?);
    out.set(|| Ok(place.device()?.check_image(image).is_ok()))
}

pub(super) fn create(device: Handle, image: In<u8>, bytes: usize, out: Out<Handle>) -> Outcome {
    let (place, image) = (Place::of(device)?, image.slice(bytes, "the image")?);
    out.set(|| {
        // SAFETY: a C caller answers for its device code.
        let program = unsafe { place.device()?.load(image) }?;
        Ok(session::write().programs.insert(ProgramEntry {
            program,
            place,
            symbols: BTreeMap::new(),
        }))
    })
}

pub(super) fn destroy(handle: Handle) -> Outcome {
    let mut session = session::write();
    let ProgramEntry { program, symbols, .. } = session.programs.remove(handle)?;
    let program = Arc::new(program);
    let symbols: Vec<_> =
        symbols.into_values().flat_map(|symbol| session.symbols.remove(symbol)).collect();
    for entry in &symbols {
        if let Target::Variable(symbol) = &entry.target {
            session.ranges.remove_variable(symbol, &program);
        }
    }
    drop(session);
    drop(symbols);
    session::release_after_queued_work(program);
    Ok(())
}

pub(super) fn symbol(handle: Handle, name: In<c_char>, kind: u32, out: Out<Handle>) -> Outcome {
    let (program, place) =
        session::read().programs.get(handle).map(|e| (e.program.clone(), e.place))?;
    let name = name.text("the name")?.to_string_lossy();
    out.set(|| {
        let kind = SymbolKind::of(kind)?;
        let key = (kind, name.to_string());
        if let Some(&known) = session::read().programs.get(handle)?.symbols.get(&key) {
            return Ok(known);
        }
        let target = match kind {
            SymbolKind::Kernel => Target::Kernel(program.kernel(&name)?),
            SymbolKind::GlobalVariable => Target::Variable(program.symbol(&name)?),
        };
        let Session { programs, symbols, ranges, .. } = &mut *session::write();
        Ok(*programs.get_mut(handle)?.symbols.entry(key).or_insert_with(|| {
            if let Target::Variable(symbol) = &target {
                ranges.add_variable(place, symbol);
            }
            symbols.insert(SymbolEntry { target, place })
        }))
    })
}

impl Session {
    pub(super) fn kernel(&self, handle: Handle, place: Place) -> Outcome<Kernel> {
        let entry = self.symbols.get(handle)?;
        let Target::Kernel(kernel) = &entry.target else {
            return Code::SymbolKind.fail("the symbol is a global variable, not a kernel");
        };
        place.require_home("the kernel", entry.place)?;
        Ok(kernel.clone())
    }
}

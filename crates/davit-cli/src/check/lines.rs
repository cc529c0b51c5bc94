//! From addresses and the compiler's relative paths to places in the source, by way of DWARF.

use std::collections::HashMap;
use std::path::{Component, Path, PathBuf};
use std::rc::Rc;

use davit_check::findings::{Frame, Origin};

use super::finding::Spot;
use crate::dwarf::{DebugInfo, Entry, Parameters, Reader, Sections};

/// The debug information of one executable, library or image.
pub struct Object {
    info: DebugInfo<'static>,
    lines: addr2line::Context<Reader<'static>>,
}

impl Object {
    fn read(path: &str) -> Option<Self> {
        // The command ends once it has reported, so nothing is freed.
        let sections = Box::leak(Box::new(Sections::read(std::fs::read(path).ok()?.leak())?));
        let lines = addr2line::Context::from_dwarf(sections.dwarf()).ok()?;
        Some(Self { info: DebugInfo::parse(sections), lines })
    }

    /// The variable of that name that is declared last before a place.
    pub fn variable(&self, name: &str, spot: &Spot) -> Option<Entry<'_>> {
        let named = self.info.entries().filter(|it| it.is_variable() && it.is_named(name));
        let ranked = named.filter_map(|variable| {
            let is_elsewhere = variable
                .unit_name()
                .is_none_or(|unit| Path::new(&unit).file_name() != spot.file.file_name());
            let declared = variable.number(gimli::DW_AT_decl_line)?;
            Some(((is_elsewhere, (spot.line as usize).wrapping_sub(declared)), variable))
        });
        Some(ranked.min_by_key(|(rank, _)| *rank)?.1)
    }

    /// The lines of an instruction, from the innermost inlined function outwards.
    fn spots(&self, offset: usize) -> Vec<Spot> {
        let Ok(mut frames) = self.lines.find_frames(offset as u64).skip_all_loads() else {
            return Vec::new();
        };
        let locations = std::iter::from_fn(|| frames.next().ok()?).filter_map(|f| f.location);
        let spot = |at: addr2line::Location<'_>| {
            let line = at.line.filter(|&line| line > 0)?;
            Some(Spot { file: tidy(Path::new(at.file?)), line, column: at.column.unwrap_or(0) })
        };
        locations.filter_map(spot).collect()
    }

    /// The file that a path meant where the compiler ran.
    fn resolve(&self, file: &Path) -> Option<PathBuf> {
        let text = |reader: Reader<'_>| PathBuf::from(&*reader.to_string_lossy());
        let mut units: Vec<_> = self.info.units().iter().collect();
        units.sort_by_key(|unit| unit.name.is_none_or(|name| text(name) != file));
        let mut paths = units.into_iter().filter_map(|unit| Some(text(unit.comp_dir?).join(file)));
        paths.find(|path| path.is_file())
    }
}

/// The path without `.`, and relative if it is under the working directory.
fn tidy(path: &Path) -> PathBuf {
    let climbs = path.components().any(|part| part == Component::ParentDir);
    let path = climbs.then(|| path.canonicalize().ok()).flatten().unwrap_or_else(|| path.into());
    let here = std::env::current_dir().ok().filter(|here| here.parent().is_some());
    let path = here.and_then(|here| path.strip_prefix(here).ok()).unwrap_or(&path);
    path.components().filter(|part| *part != Component::CurDir).collect()
}

/// Whether a file is one of the system's libraries or headers, or of the compiler's.
fn is_system(path: &Path) -> bool {
    const FOLDERS: [&str; 5] = ["/usr/lib", "/lib", "/lib64", "/usr/lib64", "/usr/include"];
    FOLDERS.iter().any(|folder| path.starts_with(folder))
        || ["/include/c++/", "/lib/clang/"].iter().any(|part| path.to_string_lossy().contains(part))
}

/// The objects that findings have named so far.
#[derive(Default)]
pub struct Objects {
    by_path: HashMap<String, Option<Rc<Object>>>,
    pub parameters: Parameters,
}

impl Objects {
    pub fn get(&mut self, path: &str) -> Option<Rc<Object>> {
        self.by_path.entry(path.into()).or_insert_with(|| Object::read(path).map(Rc::new)).clone()
    }

    pub fn spot(&mut self, origin: &Origin) -> Option<Spot> {
        match origin {
            Origin::Unknown => None,
            Origin::Construct { file, line, column, object } => {
                let found = self.get(object).and_then(|object| object.resolve(file.as_ref()));
                let file = tidy(found.as_deref().unwrap_or(file.as_ref()));
                Some(Spot { file, line: *line, column: *column })
            }
            _ => self.stack(origin).into_iter().next(),
        }
    }

    /// The program's own lines in a stack, innermost first.
    pub fn stack(&mut self, origin: &Origin) -> Vec<Spot> {
        match origin {
            Origin::Code { frames } => {
                frames.iter().flat_map(|frame| self.own_spots(frame)).collect()
            }
            Origin::Lines { lines } => {
                let own = lines.iter().filter(|it| !is_system(it.file.as_ref()));
                own.map(|it| Spot {
                    file: tidy(it.file.as_ref()),
                    line: it.line,
                    column: it.column,
                })
                .collect()
            }
            _ => Vec::new(),
        }
    }

    /// The place, and the object that was built from it.
    pub fn scope(&mut self, origin: &Origin) -> Option<(Rc<Object>, Spot)> {
        let object = match origin {
            Origin::Unknown | Origin::Lines { .. } => return None,
            Origin::Construct { object, .. } => object,
            Origin::Code { frames } => {
                &frames.iter().find(|frame| !self.own_spots(frame).is_empty())?.object
            }
        };
        Some((self.get(object)?, self.spot(origin)?))
    }

    /// The lines of a frame, but for those in the system's libraries or headers, or in davit's.
    fn own_spots(&mut self, Frame { object, offset }: &Frame) -> Vec<Spot> {
        if is_system(object.as_ref()) || Path::new(object).ends_with(crate::libraries::CORE) {
            return Vec::new();
        }
        let spots = self.get(object).map(|object| object.spots(*offset)).unwrap_or_default();
        spots.into_iter().filter(|spot| !is_system(&spot.file)).collect()
    }
}

//! Linked texts, whose functions are decoded when they are first needed.
#![forbid(unsafe_code)]

use std::collections::BTreeSet;
use std::sync::OnceLock;

use davit_access::Site;

use crate::code::Function;
use crate::error::{LoadError, LoadErrorKind, Result};
use crate::link::{Body, Symbol, Symbols};
use crate::memory::device::Device;
use crate::source::{Location, Ptx, Source};
use crate::syntax::unit::{self, DebugNames};
use crate::{cpu, decode};

pub struct Program {
    pub symbols: Symbols,
    /// The highest `sm_` number among the texts.
    pub target: u32,
    texts: Vec<(Ptx, DebugNames)>,
    functions: Vec<OnceLock<Result<Box<Function>>>>,
}

pub fn site(function: &Function, pc: u32) -> Site {
    Site((function.index as u64) << 32 | u64::from(pc))
}

impl Program {
    pub fn load(device: &Device, texts: Vec<Ptx>) -> Result<Self> {
        let parse = |(index, ptx): (_, _)| unit::parse(ptx).map_err(|it| it.in_text(index));
        let units = texts.iter().map(|it| it.text.as_str()).enumerate().map(parse);
        let units = units.collect::<Result<Vec<_>>>()?;
        let symbols = cpu::with_default_float_modes(|| Symbols::link(device, &units))?;
        let target = units.iter().map(|it| it.target).max().unwrap_or(0);
        let names: Vec<_> = units.into_iter().map(|it| it.debug).collect();
        let functions = symbols.functions.iter().map(|_| OnceLock::new()).collect();
        Ok(Self { symbols, target, texts: texts.into_iter().zip(names).collect(), functions })
    }

    #[inline]
    pub fn function(&self, index: usize) -> Result<&Function> {
        self.functions[index].get_or_init(|| self.decode(index)).as_deref().map_err(Clone::clone)
    }

    fn decode(&self, index: usize) -> Result<Box<Function>> {
        let symbol = &self.symbols.functions[index];
        let decoded = match symbol.body {
            Body::Text(start) => cpu::with_default_float_modes(|| {
                decode::function(&self.symbols, index, &self.texts[symbol.text].0.text, start)
            }),
            Body::Library(_) | Body::Missing => {
                let cause = format!("the function `{}` is not defined", symbol.name);
                Err(LoadError::new(LoadErrorKind::Link, symbol.line, cause))
            }
        };
        decoded.map(Box::new).map_err(|it| it.in_text(symbol.text))
    }

    /// Decodes all that a function names, directly or through initializers, and lists it.
    pub fn reachable(&self, root: usize) -> Result<BTreeSet<Symbol>> {
        let (mut reached, mut work) = (BTreeSet::new(), vec![Symbol::Function(root)]);
        while let Some(symbol) = work.pop() {
            match symbol {
                _ if !reached.insert(symbol) => {}
                Symbol::Variable(index) => work.extend(&self.symbols.variables[index].references),
                Symbol::Function(index) => {
                    if let Body::Text(_) = self.symbols.functions[index].body {
                        work.extend(&self.function(index)?.references);
                    }
                }
            }
        }
        Ok(reached)
    }

    /// The place of a site, followed by the places at which it was inlined.
    pub fn locate(&self, site: Site) -> Vec<Location> {
        let (index, pc) = ((site.0 >> 32) as usize, site.0 as u32 as usize);
        let Some(Ok(function)) = self.functions.get(index).and_then(OnceLock::get) else {
            return Vec::new();
        };
        let Some(position) = function.positions.get(pc) else { return Vec::new() };
        let symbol = &self.symbols.functions[index];
        let ((ptx, names), ptx_line) = (&self.texts[symbol.text], position.ptx_line);
        let location =
            |function, source| Location { function, text: symbol.text, ptx_line, source };
        let mark = |index: Option<u32>| index.map(|it| &function.marks[it as usize]);
        let Some(innermost) = mark(position.mark) else {
            let source = ptx.source_map.as_ref().and_then(|map| map(ptx_line));
            return vec![location(Some(symbol.name.clone()), source)];
        };
        let marks = std::iter::successors(Some(innermost), |it| mark(it.inlined_at));
        let locations = marks.map(|mark| {
            let [file, line, column] = mark.point;
            let source = names.files.get(&file).map(|it| Source { file: it.clone(), line, column });
            let name = match mark.inlined_at {
                Some(_) => mark.function.as_deref().and_then(|it| names.strings.get(it)),
                None => Some(&symbol.name),
            };
            location(name.cloned(), source)
        });
        locations.collect()
    }
}

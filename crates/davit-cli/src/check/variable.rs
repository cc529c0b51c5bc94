//! Naming the storage that a finding is about, and the parts of it, as its source does.

use std::ops::Range;
use std::rc::Rc;

use davit_check::findings::{Action, Origin, Record, Shape, Subject};

use super::finding::Spot;
use super::lines::{Object, Objects};
use super::source::declared_at;
use crate::dwarf::{Type, names_in};

pub struct Variable<'a> {
    pub subject: &'a Subject,
    /// The list item, such as `a[0:n]`.
    pub item: Option<String>,
    /// The same without its section.
    pub name: Option<String>,
    pub is_fortran: bool,
    /// The object and the place in which the name has its meaning.
    scope: Option<(Rc<Object>, Spot)>,
}

/// The expression without the subscripts that end it.
pub fn stem(mut expression: &str) -> &str {
    while expression.ends_with([']', ')']) {
        let mut depth = 0;
        let opening = expression.rfind(|c| {
            depth += i32::from(matches!(c, ']' | ')')) - i32::from(matches!(c, '[' | '('));
            depth == 0
        });
        match opening {
            Some(opening @ 1..) => expression = &expression[..opening],
            _ => break,
        }
    }
    expression
}

/// flang writes `n-5` as `n-5_4`.
fn without_kinds(expression: &str) -> String {
    let words =
        expression.split_inclusive(|letter: char| !letter.is_alphanumeric() && letter != '_');
    let plain = words.map(|word| match word.split_once('_') {
        Some((digits, kind)) if digits.parse::<u64>().is_ok() => {
            digits.to_owned() + kind.trim_start_matches(char::is_numeric)
        }
        _ => word.into(),
    });
    plain.collect()
}

/// A `declare target` variable is known by its symbol.
pub fn demangle(symbol: &str) -> String {
    let symbol = davit_llvm::entries::referent(symbol).unwrap_or(symbol);
    let fortran = || Some(symbol.strip_prefix("_Q")?.rsplit(char::is_uppercase).next()?.into());
    let cpp = || addr2line::demangle(symbol, gimli::DW_LANG_C_plus_plus);
    let cpp = || symbol.starts_with("_Z").then(cpp)?;
    fortran().or_else(cpp).unwrap_or_else(|| symbol.into())
}

/// What the statement at a call of `omp_target_alloc` assigns to.
fn assigned_at(spot: &Spot) -> Option<String> {
    let source = std::fs::read(&spot.file).ok()?;
    let source = String::from_utf8_lossy(&source);
    let lines: Vec<_> = source.lines().take(spot.line as usize).collect();
    let last = lines.last()?;
    let call =
        last.get(..(spot.column as usize).saturating_sub(1)).filter(|start| !start.is_empty());
    let before = call.or_else(|| Some(last.split_once("omp_target_alloc")?.0))?;
    let statement = format!("{} {before}", lines.iter().nth_back(1).unwrap_or(&""));
    let target = stem(statement.rsplit([';', '{']).next()?.rsplit_once('=')?.0.trim_end());
    let name = target.rsplit(|c: char| !c.is_alphanumeric() && !"_.->%".contains(c)).next()?;
    (!name.is_empty()).then(|| name.into())
}

/// What the kernel calls the subject, if that is mapped by the region that the record is about.
fn parameter_name(record: &Record, objects: &mut Objects) -> Option<String> {
    let subject = record.subject.as_ref()?;
    let Origin::Construct { object, .. } = &subject.declared else { return None };
    let place = subject
        .parameter
        .filter(|_| subject.history.first().is_some_and(|it| it.origin == record.construct))?;
    objects.parameters.name(object, record.kernel.as_ref()?, place)
}

impl<'a> Variable<'a> {
    pub fn of(record: &'a Record, objects: &mut Objects) -> Option<Self> {
        let subject = record.subject.as_ref()?;
        let first = subject.history.first();
        let origins = subject.history.iter().map(|past| &past.origin).chain([&record.construct]);
        let scope = { origins }.find_map(|origin| objects.scope(origin));
        let item = subject.expression.as_deref().map(demangle).or_else(|| {
            if let Some(allocation) = first.filter(|past| past.action == Action::Allocated) {
                return assigned_at(&objects.spot(&allocation.origin)?);
            }
            parameter_name(record, objects).or_else(|| {
                let (object, spot) = objects.scope(&subject.declared)?;
                declared_at(&spot).filter(|name| object.variable(name, &spot).is_some())
            })
        });
        let is_fortran = scope.as_ref().is_some_and(|(_, spot)| spot.is_fortran());
        let item = item.map(|item| if is_fortran { without_kinds(&item) } else { item });
        let name = item.as_deref().map(|item| stem(item).into());
        Some(Self { subject, item, name, is_fortran, scope })
    }

    pub fn is_allocation(&self) -> bool {
        self.subject.history.first().is_some_and(|past| past.action == Action::Allocated)
    }

    /// The type of the name, and the type of what is mapped.
    fn types(&self) -> Option<(Type<'_>, Type<'_>)> {
        let ((object, spot), item) = (self.scope.as_ref()?, self.item.as_deref()?);
        let names = names_in(item);
        let (variable, members) = names.split_first()?;
        let named = Type::of_expression(&object.variable(variable, spot)?, members)?;
        let is_dereference = item.starts_with('*') || item.starts_with("(*") && item.ends_with(')');
        let is_through = item.ends_with(']') || is_dereference || self.is_allocation();
        let mapped = if is_through { named.clone().pointee()? } else { named.clone() };
        Some((named, mapped))
    }

    /// An offset in the subject as one in an array of its type. Only for a whole variable does the
    /// subject's start count: that of a member's mapping is from the start of its struct.
    fn in_type(&self, offset: usize) -> usize {
        let is_member = self.name.as_ref().is_some_and(|name| name.contains(['.', '%', '>']));
        if is_member { offset } else { offset + self.subject.start }
    }

    /// The expression for the member at an offset, such as `grid.cells`.
    pub fn member_at(&self, offset: usize) -> Option<String> {
        let (named, mapped) = self.types()?;
        let (path, _) = mapped.path_to(self.in_type(offset))?;
        let (name, joint) = (self.name.as_deref()?, if self.is_fortran { "%" } else { "." });
        let index =
            self.index_at(offset as isize).filter(|_| mapped.bytes() < Some(self.subject.bytes));
        let holder = match (index, named.is_array() || self.item != self.name) {
            _ if self.is_fortran => format!("{name}%"),
            (Some(index), _) => format!("{name}[{index}]."),
            (None, true) => format!("{name}->"),
            (None, false) => format!("{name}."),
        };
        let whole = format!("{holder}{}", path.join(joint));
        Some(if path.is_empty() {
            whole.trim_end_matches(['.', '%', '-', '>']).into()
        } else {
            whole
        })
    }

    /// The size of an element, if it is a list of them with one subscript that counts from 0.
    fn element_bytes(&self) -> Option<isize> {
        let (named, mapped) = self.types().filter(|_| !self.is_fortran)?;
        let is_list = if named.is_array() {
            named.rank() == 1
        } else {
            !mapped.is_array() && (self.item != self.name || self.is_allocation())
        };
        let is_member = self.in_type(0) != self.subject.start;
        Some(mapped.element()?.bytes().filter(|_| is_list && !is_member)? as isize)
    }

    /// Whether it is too small for its parts to be worth naming.
    pub fn is_scalar(&self) -> bool {
        self.subject.bytes <= 8 && self.subject.shape.as_ref().is_none_or(|it| it.bounds.is_empty())
    }

    /// Its shape, if it is a Fortran array or a C array of several dimensions.
    fn shape(&self) -> Option<Shape> {
        let from_types = || {
            let (named, _) = self.types().filter(|_| self.in_type(0) == self.subject.start)?;
            let bounds = named.bounds(self.is_fortran.into()).into_iter();
            let mut bounds: Vec<_> =
                bounds.map(|(lower, extent)| Some((lower?, extent))).collect::<Option<_>>()?;
            if !self.is_fortran {
                bounds.reverse();
            }
            Some(Shape { element_bytes: named.element()?.bytes()?, bounds })
        };
        let shape = self.subject.shape.clone().or_else(from_types)?;
        (shape.element_bytes > 0 && shape.bounds.len() > usize::from(!self.is_fortran))
            .then_some(shape)
    }

    /// The subscripts of the element at an offset, in the order of the source.
    fn subscripts_at(&self, offset: isize) -> Option<Vec<isize>> {
        let Shape { element_bytes, bounds } = self.shape()?;
        let mut position =
            (offset + self.subject.start as isize).div_euclid(element_bytes as isize);
        let ((last, _), others) = bounds.split_last()?;
        let mut subscripts = Vec::new();
        for &(lower, extent) in others {
            let extent = extent.filter(|&it| it > 0)? as isize;
            subscripts.push(lower + position.rem_euclid(extent));
            position = position.div_euclid(extent);
        }
        subscripts.push(last + position);
        if !self.is_fortran {
            subscripts.reverse();
        }
        Some(subscripts)
    }

    /// Such as `a[60]`, `a[2][3]` or `a(61)`.
    pub fn element_at(&self, offset: isize) -> Option<String> {
        let subscripts =
            self.subscripts_at(offset).or_else(|| Some(vec![self.index_at(offset)?]))?;
        let (name, each) =
            (self.name.as_ref()?, Vec::from_iter(subscripts.iter().map(isize::to_string)));
        Some(match self.is_fortran {
            true => format!("{name}({})", each.join(",")),
            false => format!("{name}[{}]", each.join("][")),
        })
    }

    fn index_at(&self, offset: isize) -> Option<isize> {
        Some((offset + self.subject.start as isize).div_euclid(self.element_bytes()?))
    }

    /// Such as "`a[60]`", or "byte 240 of `a`".
    pub fn part_at(&self, offset: isize) -> String {
        match self.element_at(offset) {
            Some(element) => format!("`{element}`"),
            _ if offset == 0
                || self.is_scalar() && (0..self.subject.bytes as isize).contains(&offset) =>
            {
                self.title()
            }
            _ if offset < 0 => format!("{} bytes before {}", -offset, self.title()),
            _ => format!("byte {offset} of {}", self.title()),
        }
    }

    /// Such as "elements 0 to 59", or "240 bytes".
    pub fn extent(&self) -> String {
        match (self.index_at(0), self.index_at(self.subject.bytes as isize - 1)) {
            (Some(first), Some(last)) if first == last => format!("element {first}"),
            (Some(first), Some(last)) => format!("elements {first} to {last}"),
            _ => match [0, self.subject.bytes as isize - 1].map(|at| self.element_at(at)) {
                [Some(first), Some(last)] => format!("`{first}` to `{last}`"),
                _ => format!("{} bytes", self.subject.bytes),
            },
        }
    }

    /// The least section that takes in both the subject and an offset.
    pub fn section_to(&self, offset: isize) -> Option<String> {
        let ends = [offset.min(0), offset.max(self.subject.bytes as isize - 1)];
        if let [Some(first), Some(last)] =
            ends.map(|at| self.subscripts_at(at).filter(|it| it.len() == 1))
        {
            let (lower, extent) = self.shape()?.bounds[0];
            let is_declared =
                first[0] >= lower && extent.is_none_or(|it| last[0] < lower + it as isize);
            return is_declared.then_some(format!(
                "{}({}:{})",
                self.name.as_ref()?,
                first[0],
                last[0]
            ));
        }
        let first = Some(self.index_at(offset.min(0))?).filter(|&first| first >= 0)?;
        let last = self.index_at(offset.max(self.subject.bytes as isize - 1))?;
        Some(format!("{}[{first}:{}]", self.name.as_ref()?, last + 1 - first))
    }

    /// Whether unwritten bytes may be no more than padding.
    pub fn may_be_padding(&self, bytes: &Range<usize>) -> bool {
        const WIDEST_PADDING: usize = 7;
        match self.types().filter(|(_, mapped)| mapped.path_to(0).is_some()) {
            Some((_, mapped)) => {
                mapped.is_padding(self.in_type(bytes.start)..self.in_type(bytes.end))
            }
            None => bytes.len() <= WIDEST_PADDING && bytes.len() < self.subject.bytes,
        }
    }

    /// What to call it in a sentence.
    pub fn title(&self) -> String {
        let bytes = self.subject.bytes;
        match &self.name {
            Some(name) => format!("`{name}`"),
            None if self.is_allocation() => format!("an allocation of {bytes} bytes"),
            None => format!("a mapping of {bytes} bytes"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_lose_their_sections_and_their_mangling() {
        assert_eq!(stem("s.rows[i].cells[0:f(n[1])][:2]"), "s.rows[i].cells");
        assert_eq!(stem("grid%u(1:n, :)"), "grid%u");
        assert_eq!(stem("(*p)"), "(*p)");
        assert_eq!(without_kinds("v_8(0_8:n_4-5_4)"), "v_8(0:n_4-5)");
        assert_eq!(demangle("_QMstateEstep_size"), "step_size");
        assert_eq!(demangle("_ZN4mesh5countE"), "mesh::count");
        assert_eq!(demangle("table_decl_tgt_ref_ptr"), "table");
    }
}

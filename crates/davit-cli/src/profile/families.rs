//! Which list items stand for the same memory, and so must be kept on the device together.
//!
//! Two buffers that swap roles go by each other's names in turn. A data region for one name alone would
//! bring back the wrong buffer. So would a region for each name that a function gives its parameter.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::report::Variable;
use super::waste::{array_of, is_directive};

#[derive(PartialEq, Eq, Hash)]
enum Tie<'a> {
    /// Sections of one array, in one function.
    Name(&'a str, &'a str, &'a str),
    /// Without names, the items of two constructs cannot be told to be the same.
    Item(&'a str, u32, &'a str, &'a str),
    /// One of the [`Buffers`].
    Buffer(usize),
}

/// The stretches of host memory that variables mapped: their ranges, with those that overlap merged.
/// Each is the position of its process, its start and its end.
pub struct Buffers(Vec<(usize, [u64; 2])>);

impl Buffers {
    pub fn of<'a>(variables: impl IntoIterator<Item = &'a Variable>) -> Self {
        let mut ranges: Vec<_> =
            variables.into_iter().flat_map(|it| it.ranges.iter().copied()).collect();
        ranges.sort_unstable();
        ranges.dedup_by(|(process, [start, end]), (earlier_process, [_, earlier_end])| {
            let overlaps = process == earlier_process && start < earlier_end;
            if overlaps {
                *earlier_end = *earlier_end.max(end);
            }
            overlaps
        });
        Self(ranges)
    }

    /// The positions of those that one of the variables mapped.
    pub fn under(&self, variable: &Variable) -> BTreeSet<usize> {
        let position = |&(process, [start, _]): &(usize, [u64; 2])| {
            self.0.partition_point(|&(of, [first, _])| (of, first) <= (process, start)) - 1
        };
        variable.ranges.iter().map(position).collect()
    }

    /// Whether the variable's sections are each all of a buffer, as opposed to parts of a larger array.
    pub fn are_covered_by(&self, variable: &Variable) -> bool {
        let longest =
            variable.ranges.iter().map(|(_, [start, end])| end - start).max().unwrap_or(0);
        let own: Vec<_> = self.under(variable).into_iter().map(|at| self.0[at]).collect();
        // Arrays that take turns may touch too, but their sections do not move.
        let are_rows = has_moving_start(&variable.name)
            && own.windows(2).any(|pair| pair[0].0 == pair[1].0 && pair[0].1[1] == pair[1].1[0]);
        !are_rows && own.iter().all(|(_, [start, end])| end - start <= longest)
    }

    /// The most that one process has.
    pub fn count(&self) -> usize {
        self.0.chunk_by(|one, next| one.0 == next.0).map(<[_]>::len).max().unwrap_or(0)
    }
}

/// Whether a section starts at a subscript that is no number, as `u[k*n:n]` and `w(:,k)` do.
fn has_moving_start(section: &str) -> bool {
    let subscripts = section[array_of(section).len()..].split(['[', '(', ',']);
    subscripts
        .filter_map(|it| it.split(':').next())
        .any(|start| start.contains(char::is_alphabetic))
}

fn ties<'a>(variable: &'a Variable, buffers: &Buffers) -> Vec<Tie<'a>> {
    let Variable { name, construct: at, .. } = variable;
    if at.file.is_empty() || !is_directive(at) {
        return vec![Tie::Item(name, at.line, &at.function, &at.call)];
    }
    let shared = buffers.under(variable).into_iter().map(Tie::Buffer);
    let by_name = variable.is_named().then(|| Tie::Name(array_of(name), &at.file, &at.function));
    shared.chain(by_name).collect()
}

/// Each family keeps the order of `variables`.
pub fn families(variables: &[Variable]) -> Vec<Vec<&Variable>> {
    let (mut leaders, mut owners) = (Vec::from_iter(0..variables.len()), HashMap::new());
    let buffers = Buffers::of(variables);
    fn leader(leaders: &mut [usize], mut of: usize) -> usize {
        while leaders[of] != of {
            leaders[of] = leaders[leaders[of]];
            of = leaders[of];
        }
        of
    }
    for (position, variable) in variables.iter().enumerate() {
        for tie in ties(variable, &buffers) {
            let ours = leader(&mut leaders, position);
            leaders[ours] = leader(&mut leaders, *owners.entry(tie).or_insert(position));
        }
    }
    let mut families = BTreeMap::<_, Vec<_>>::new();
    for (position, variable) in variables.iter().enumerate() {
        families.entry(leader(&mut leaders, position)).or_default().push(variable);
    }
    families.into_values().collect()
}

//! Loop schedules, as arithmetic on iteration numbers that count from 0.
#![forbid(unsafe_code)]

use std::ops::Range;

use davit_process::pool::block;

/// One of the threads or teams that share a loop.
#[derive(Clone, Copy, Debug)]
pub struct Member {
    pub number: u32,
    pub count: u32,
}

impl Member {
    pub const ALONE: Self = Self { number: 0, count: 1 };

    /// Its one block of a loop with no chunk size.
    #[inline]
    pub fn block(self, iterations: u64) -> Range<u64> {
        if self.count == 1 { 0..iterations } else { block(iterations, self.count, self.number) }
    }

    /// Its chunk in one round of a static schedule; with a chunk size of 0, its block.
    #[inline]
    pub fn static_chunk(self, iterations: u64, chunk: u64, round: u64) -> Option<Range<u64>> {
        let range = if chunk == 0 || self.count == 1 {
            if round > 0 {
                return None;
            }
            self.block(iterations)
        } else {
            let index = round.checked_mul(self.count.into())?.checked_add(self.number.into())?;
            dynamic_chunk(iterations, chunk, index.checked_mul(chunk)?)
        };
        (!range.is_empty()).then_some(range)
    }

    /// All its chunks of a range of iterations.
    #[inline]
    pub fn static_chunks(self, whole: Range<u64>, chunk: u64) -> impl Iterator<Item = Range<u64>> {
        let chunks =
            (0..).map_while(move |round| self.static_chunk(whole.end - whole.start, chunk, round));
        chunks.map(move |part| whole.start + part.start..whole.start + part.end)
    }
}

/// The chunk that starts at `start`; empty past the end.
#[inline]
pub fn dynamic_chunk(iterations: u64, chunk: u64, start: u64) -> Range<u64> {
    start..start.saturating_add(chunk).min(iterations)
}

/// The size of the next chunk of a guided schedule: half of an even share of what is left.
pub fn guided_size(left: u64, threads: u32, least: u64) -> u64 {
    left.div_ceil(2 * u64::from(threads)).max(least)
}

/// A `taskloop`'s `num_tasks`, `grainsize` or `grainsize(strict)` clause.
#[derive(Clone, Copy, Debug)]
pub enum Grain {
    Tasks(u64),
    Size(u64),
    StrictSize(u64),
}

/// The iterations of each task of a `taskloop`.
pub fn taskloop_parts(iterations: u64, grain: Grain) -> impl Iterator<Item = Range<u64>> {
    let tasks = match grain {
        Grain::Tasks(tasks) => tasks,
        Grain::Size(size) => iterations / size.max(1),
        Grain::StrictSize(size) => iterations.div_ceil(size.max(1)),
    };
    let tasks = tasks.max(1).min(iterations);
    (0..tasks).map(move |task| match grain {
        Grain::StrictSize(size) => dynamic_chunk(iterations, size.max(1), task * size.max(1)),
        _ => {
            let start = |task: u64| task * (iterations / tasks) + task.min(iterations % tasks);
            start(task)..start(task + 1)
        }
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_static_schedule_gives_each_iteration_to_its_member(
            count in 1..9_u32, chunk in prop_oneof![0..5_u64, Just(u64::MAX)], end in 5..60_u64,
        ) {
            let of = |number| Member { number, count }.static_chunks(5..end, chunk).flatten();
            let mut all: Vec<_> = (0..count).flat_map(|number| of(number).map(move |i| (i, number))).collect();
            prop_assert!(chunk > 0 || all.is_sorted());
            all.sort_unstable();
            prop_assert!(all.iter().map(|it| it.0).eq(5..end));
            let in_turn = |&(i, number): &(u64, u32)| (i - 5) / chunk % u64::from(count) == number.into();
            prop_assert!(chunk == 0 || all.iter().all(in_turn));
        }

        #[test]
        fn a_taskloop_is_cut_as_its_clause_says(iterations in 0..200_u64, value in 1..50_u64) {
            let sizes = |grain| {
                let parts: Vec<_> = taskloop_parts(iterations, grain).collect();
                assert!(parts.iter().cloned().flatten().eq(0..iterations));
                parts.iter().map(|part| part.end - part.start).collect::<Vec<_>>()
            };
            prop_assert_eq!(sizes(Grain::Tasks(value)).len() as u64, value.min(iterations));
            let allowed = value.min(iterations)..2 * value;
            prop_assert!(sizes(Grain::Size(value)).iter().all(|size| allowed.contains(size)));
            prop_assert!(sizes(Grain::StrictSize(value)).iter().rev().skip(1).all(|&size| size == value));
        }
    }
}

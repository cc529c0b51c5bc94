//! One worker thread for each processor, shared by parallel regions, API launches and large copies.
//!
//! A job is cut into parts, and each part is posted to the mailbox of one worker, the same one each
//! time. The caller does the first part itself, and then takes back any that has not been picked up.
//! So a job finishes even when every worker is asleep, busy or could not be started, and a thread
//! waits only for parts that are under way.
//!
//! The protocols in `event_count`, `mailbox` and `handout` are model-checked with loom.

mod backoff;
mod event_count;
mod handout;
mod mailbox;
mod share;
mod stealing;
mod sync;
mod workers;

pub use backoff::Backoff;
pub use event_count::{EventCount, Ticket};
pub use handout::Job;
pub use share::{Share, Span, block};
pub use stealing::StealableRange;
pub use workers::{WAITERS, fork_count};

use crate::affinity;

/// The parts of a job that one thread has posted to workers or kept for later, and must see finished.
pub type Handout<'a> = handout::Handout<'a, workers::Pool>;

/// How many parts can run at the same time.
#[inline]
pub fn width() -> u32 {
    affinity::get().slot_count()
}

/// The whole pool, with the calling thread in its first slot.
#[inline]
pub fn whole() -> Span {
    let affinity = affinity::get();
    Span { first: affinity.slot_of_caller(), count: affinity.slot_count() }
}

/// An empty handout for a job.
///
/// # Safety
/// The handout is neither dropped nor leaked before it says that it is finished.
#[inline(always)]
pub unsafe fn handout(job: &dyn Job) -> Handout<'_> {
    // SAFETY: the caller's promise is the same.
    unsafe { Handout::new(workers::pool(), job) }
}

/// Calls `task` once for each index below `count`, on all cores, and waits. A panic in it aborts.
pub fn for_each(count: usize, task: &(dyn Fn(usize) + Sync)) {
    struct Indexed<'a>(&'a (dyn Fn(usize) + Sync), StealableRange);
    impl Job for Indexed<'_> {
        fn work(&self, share: Share) {
            share_out(self, share);
        }
    }

    /// Being `extern "C"`, it cannot unwind while workers still use the job.
    #[allow(improper_ctypes_definitions, reason = "only Rust calls it")]
    extern "C" fn share_out(job: &Indexed<'_>, share: Share) {
        let Indexed(task, range) = job;
        // SAFETY: the last line waits until it is finished.
        let mut handout = unsafe { handout(job) };
        let mut next = Some(handout.keep_first(share));
        while let Some(share) = next {
            let indices = std::iter::from_fn(|| range.next(share.part())).flatten();
            indices.for_each(|index| task(index as usize));
            next = handout.take_kept().or_else(|| handout.take_back());
        }
        wait_until(|| handout.is_finished());
    }

    if count <= 1 || width() == 1 {
        return (0..count).for_each(task);
    }
    let span = whole();
    let parts = count.min(span.count as usize) as u32;
    share_out(&Indexed(task, StealableRange::new(count as u64, parts)), Share::whole(span, parts));
}

fn wait_until(mut is_ready: impl FnMut() -> bool) {
    let mut backoff = Backoff::within_a_job();
    while !is_ready() {
        if backoff.is_over() {
            let ticket = WAITERS.prepare_wait();
            if is_ready() {
                return;
            }
            WAITERS.wait(ticket);
            backoff = Backoff::within_a_job();
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

    use super::*;

    #[test]
    fn concurrent_jobs_visit_each_index_once() {
        std::thread::scope(|scope| {
            for _ in 0..4 {
                scope.spawn(|| {
                    for count in 0..200 {
                        let visits: Vec<_> = (0..count).map(|_| AtomicUsize::new(0)).collect();
                        for_each(count, &|index| _ = visits[index].fetch_add(1, Relaxed));
                        assert!(visits.iter().all(|visit| visit.load(Relaxed) == 1));
                    }
                });
            }
        });
    }

    #[test]
    fn stealing_gives_each_item_once_and_a_part_its_own_block_first() {
        for (items, parts) in [(0, 1), (5, 3), (1000, 7), (129, 128)] {
            let range = StealableRange::new(items, parts);
            let first = range.next(parts - 1).unwrap_or_default();
            assert_eq!(first.start, block(items, parts, parts - 1).start);
            let of = |part| std::iter::from_fn(|| range.next(part)).flatten().collect::<Vec<_>>();
            let mut all: Vec<_> = (0..parts).flat_map(of).chain(first).collect();
            all.sort_unstable();
            assert_eq!(all, (0..items).collect::<Vec<_>>());
        }
    }

    #[test]
    fn parts_for_128_cores_are_reached_in_seven_steps_and_share_no_slot() {
        fn visit(mut share: Share, step: u32, reached: &mut Vec<(Span, u32)>) {
            reached.push((share.span(), step));
            let halves = std::iter::from_fn(|| share.split());
            halves.zip(step + 1..).for_each(|(upper, step)| visit(upper, step, reached));
        }
        for parts in [1, 3, 100, 128] {
            let mut reached = Vec::new();
            visit(Share::whole(Span { first: 5, count: 128 }, parts), 0, &mut reached);
            assert!(reached.len() == parts as usize && reached.iter().all(|&(_, step)| step <= 7));
            let slots = reached.iter().flat_map(|(span, _)| span.first..span.first + span.count);
            let mut slots: Vec<_> = slots.collect();
            slots.sort_unstable();
            assert_eq!(slots, (5..133).collect::<Vec<_>>());
        }
    }
}

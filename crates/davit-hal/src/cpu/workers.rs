//! One helper thread for each further core, shared by all CPU devices and started on first use.
//!
//! The caller always takes part, and waits only for helpers that joined in, so a job finishes
//! even when every helper is busy or could not be started.

use std::sync::atomic::{AtomicPtr, AtomicUsize, Ordering};
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};

use super::machine;

/// Calls `task` once for each index below `count`, on all cores, and waits.
pub(super) fn for_each(count: usize, task: &(dyn Fn(usize) + Sync)) {
    let job = Job { task, count, next: AtomicUsize::new(0) };
    if count > 1 && machine::core_count() > 1 {
        Crew::get().run(&job);
    } else {
        job.work();
    }
}

struct Job<'a> {
    task: &'a (dyn Fn(usize) + Sync),
    count: usize,
    next: AtomicUsize,
}

impl Job<'_> {
    fn work(&self) {
        let claim = || Some(self.next.fetch_add(1, Ordering::Relaxed)).filter(|&i| i < self.count);
        while let Some(index) = claim() {
            (self.task)(index);
        }
    }
}

/// A job on the board, by address.
struct Posting {
    job: usize,
    helpers: usize,
    exhausted: bool,
    /// Where its threads began on it.
    cores: machine::Occupied,
}

struct Crew {
    process: u32,
    board: Mutex<Vec<Posting>>,
    posted: Condvar,
    helper_left: Condvar,
}

impl Crew {
    /// This process's crew. A forked child has none of its parent's threads, and starts its own.
    fn get() -> &'static Self {
        static CREW: AtomicPtr<Crew> = AtomicPtr::new(std::ptr::null_mut());
        let process = std::process::id();
        let known = CREW.load(Ordering::Acquire);
        // SAFETY: a published crew is never freed.
        if let Some(crew) = unsafe { known.as_ref() }.filter(|crew| crew.process == process) {
            return crew;
        }
        let crew = crate::heap::forever(Self {
            process,
            board: Mutex::default(),
            posted: Condvar::new(),
            helper_left: Condvar::new(),
        });
        let new = std::ptr::from_ref(crew).cast_mut();
        if CREW.compare_exchange(known, new, Ordering::AcqRel, Ordering::Acquire).is_ok() {
            for _ in 1..machine::core_count() {
                // Without the thread, callers do its share.
                let _ = crate::thread::spawn(c"davit-cpu", || crew.help());
            }
        }
        crew
    }

    fn board(&self) -> MutexGuard<'_, Vec<Posting>> {
        self.board.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn run(&self, job: &Job<'_>) {
        struct Withdraw<'a>(&'a Crew, usize);
        impl Drop for Withdraw<'_> {
            fn drop(&mut self) {
                let Self(crew, job) = *self;
                let is_helped =
                    |board: &mut Vec<Posting>| board.iter().any(|p| p.job == job && p.helpers > 0);
                let board = crew.helper_left.wait_while(crew.board(), is_helped);
                board.unwrap_or_else(PoisonError::into_inner).retain(|posting| posting.job != job);
            }
        }

        let address = std::ptr::from_ref(job) as usize;
        let mut cores = machine::Occupied::default();
        cores.claim();
        self.board().push(Posting { job: address, helpers: 0, exhausted: false, cores });
        let _withdraw = Withdraw(self, address);
        self.posted.notify_all();
        job.work();
    }

    fn help(&self) {
        machine::run_on(machine::cores());
        let mut board = self.board();
        loop {
            let Some(posting) = board.iter_mut().find(|posting| !posting.exhausted) else {
                board = self.posted.wait(board).unwrap_or_else(PoisonError::into_inner);
                continue;
            };
            posting.helpers += 1;
            let (job, vacant_core) = (posting.job, posting.cores.claim());
            drop(board);
            if let Some(core) = vacant_core {
                machine::move_to(core);
            }
            // SAFETY: `run` does not return while the posting counts this helper.
            unsafe { &*(job as *const Job<'_>) }.work();
            board = self.board();
            for posting in board.iter_mut().filter(|posting| posting.job == job) {
                posting.helpers -= 1;
                posting.exhausted = true;
            }
            self.helper_left.notify_all();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn concurrent_jobs_visit_each_index_once() {
        std::thread::scope(|scope| {
            for _ in 0..4 {
                scope.spawn(|| {
                    for count in 0..200 {
                        let visits: Vec<_> = (0..count).map(|_| AtomicUsize::new(0)).collect();
                        for_each(count, &|index| _ = visits[index].fetch_add(1, Ordering::Relaxed));
                        assert!(visits.iter().all(|visit| visit.load(Ordering::Relaxed) == 1));
                    }
                });
            }
        });
    }
}

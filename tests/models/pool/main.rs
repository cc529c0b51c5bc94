//! Runs the product's own mailboxes, handouts, event count and barrier under loom, through every
//! schedule with up to three preemptions, or fewer where that would take minutes. Nothing spins
//! here: each wait goes straight to sleep, and loom fails a model in which every thread is blocked,
//! so these show that no wake-up is lost. loom's cells fail on a data race, so they also show that
//! results are published.
#![allow(dead_code, reason = "the product's modules are compiled in whole")]

#[path = "../../../crates/davit-teams/src/sync/barrier.rs"]
mod barrier;
#[path = "../../../crates/davit-process/src/pool/event_count.rs"]
mod event_count;
#[path = "../../../crates/davit-process/src/pool/handout.rs"]
mod handout;
#[path = "../../../crates/davit-process/src/pool/mailbox.rs"]
mod mailbox;
#[path = "../../../crates/davit-process/src/pool/share.rs"]
mod share;
mod sync;

use std::sync::atomic::Ordering::{AcqRel, Acquire};
use std::sync::{Arc, Weak};

use barrier::{Arrival, Barrier};
use event_count::EventCount;
use handout::{Handout, Job, Post, Workers};
use loom::thread::{JoinHandle, spawn};
use mailbox::Mailbox;
use share::{Share, Span};
use sync::{AtomicU32, Cell};

const PREEMPTIONS: usize = 3;

fn model(preemptions: usize, scenario: fn()) {
    let mut checker = loom::model::Builder::new();
    checker.preemption_bound.get_or_insert(preemptions);
    checker.check(move || {
        sync::start();
        scenario();
    });
}

fn wait_until(waiters: &EventCount, mut is_ready: impl FnMut() -> bool) {
    while !is_ready() {
        let ticket = waiters.prepare_wait();
        if is_ready() {
            return;
        }
        waiters.wait(ticket);
    }
}

/// Plain data that threads hand to each other.
struct Counts(Vec<Cell<u32>>);

// SAFETY: loom fails the model if two threads do race on a cell.
unsafe impl Sync for Counts {}

impl Counts {
    fn new(length: u32) -> Self {
        Self((0..length).map(|_| Cell::new(0)).collect())
    }

    fn add(&self, index: u32) {
        self.0[index as usize].set(self.0[index as usize].get() + 1);
    }

    fn all_are(&self, value: u32) -> bool {
        self.0.iter().all(|count| count.get() == value)
    }
}

struct Pool {
    this: Weak<Self>,
    mailboxes: Vec<Mailbox<Post>>,
    waiters: EventCount,
    clients: AtomicU32,
    can_start: bool,
    /// Only one of the model's threads runs at a time, so this lock is never contended.
    threads: std::sync::Mutex<Vec<JoinHandle<()>>>,
}

impl Workers for Pool {
    fn mailbox(&self, slot: u32) -> &Mailbox<Post> {
        &self.mailboxes[slot as usize]
    }

    fn start(&self, slot: u32) -> bool {
        let pool = self.this.upgrade().unwrap();
        let thread = self.can_start.then(|| spawn(move || pool.serve(slot)));
        self.threads.lock().unwrap().extend(thread);
        self.can_start
    }
}

impl Pool {
    fn new(slots: u32, can_start: bool) -> Arc<Self> {
        Arc::new_cyclic(|this| Self {
            this: this.clone(),
            mailboxes: (0..slots).map(|_| Mailbox::new()).collect(),
            waiters: EventCount(AtomicU32::new(0)),
            clients: AtomicU32::new(0),
            can_start,
            threads: Default::default(),
        })
    }

    fn serve(&self, slot: u32) {
        let mailbox = self.mailbox(slot);
        mailbox.announce_awake();
        loop {
            if let Some(Post { job, share }) = mailbox.take(mailbox.look()) {
                job.work(share);
                mailbox.finish();
                self.waiters.notify_all();
            } else if !mailbox.sleep(|| self.clients.load(Acquire) > 0) {
                return;
            }
        }
    }

    /// Runs jobs with a part for each slot, as one client.
    fn run(&self, jobs: u32, takes_back: bool) {
        let parts = self.mailboxes.len() as u32;
        self.clients.fetch_add(1, AcqRel);
        let job = Counting { pool: self, runs: Counts::new(parts), takes_back };
        for round in 1..=jobs {
            job.work(Share::whole(Span { first: 0, count: parts }, parts));
            assert!(job.runs.all_are(round));
        }
        if self.clients.fetch_sub(1, AcqRel) == 1 {
            self.mailboxes.iter().skip(1).for_each(Mailbox::wake);
        }
    }

    /// Hangs unless every worker ends.
    fn join(&self) {
        let threads = std::mem::take(&mut *self.threads.lock().unwrap());
        threads.into_iter().for_each(|thread| thread.join().unwrap());
    }
}

struct Counting<'a> {
    pool: &'a Pool,
    runs: Counts,
    takes_back: bool,
}

impl Job for Counting<'_> {
    fn work(&self, share: Share) {
        // SAFETY: the last line waits until it is finished.
        let mut handout = unsafe { Handout::new(self.pool, self) };
        handout.keep_first(share);
        let mut next = Some(share);
        while let Some(share) = next {
            self.runs.add(share.part());
            next = handout.take_kept().or_else(|| self.takes_back.then(|| handout.take_back())?);
        }
        wait_until(&self.pool.waiters, || handout.is_finished());
    }
}

#[test]
fn each_part_runs_once_whether_the_worker_or_the_poster_gets_it() {
    model(PREEMPTIONS, || {
        let pool = Pool::new(2, true);
        pool.run(2, true);
        pool.join();
    });
}

#[test]
fn a_post_reaches_a_worker_that_is_falling_asleep_or_ending() {
    model(2, || {
        let pool = Pool::new(2, true);
        pool.run(2, false);
        pool.run(1, false);
        pool.join();
    });
}

#[test]
fn two_clients_share_one_worker() {
    model(1, || {
        let pool = Pool::new(2, true);
        let other = spawn({
            let pool = Arc::clone(&pool);
            move || pool.run(1, false)
        });
        pool.run(1, true);
        other.join().unwrap();
        pool.join();
    });
}

#[test]
fn a_worker_passes_parts_on_down_the_tree() {
    model(1, || {
        let pool = Pool::new(4, true);
        pool.run(1, true);
        pool.join();
    });
}

#[test]
fn a_job_ends_when_no_worker_can_be_started() {
    model(PREEMPTIONS, || Pool::new(4, false).run(2, false));
}

struct Team {
    barrier: Barrier,
    waiters: EventCount,
    counts: Counts,
}

impl Team {
    /// Runs the body as each of the team's threads.
    fn run(size: u32, body: fn(&Self, u32)) {
        let (barrier, waiters) = (Barrier::default(), EventCount(AtomicU32::new(0)));
        let team = Arc::new(Self { barrier, waiters, counts: Counts::new(size) });
        let others: Vec<_> = (1..size)
            .map(|number| (Arc::clone(&team), number))
            .map(|(team, number)| spawn(move || body(&team, number)))
            .collect();
        body(&team, 0);
        others.into_iter().for_each(|thread| thread.join().unwrap());
    }

    fn size(&self) -> u32 {
        self.counts.0.len() as u32
    }

    fn release(&self) {
        self.barrier.release();
        self.waiters.notify_all();
    }

    fn meet(&self) {
        match self.barrier.arrive(self.size()) {
            Arrival::Last => self.release(),
            Arrival::Early(generation) => {
                wait_until(&self.waiters, || self.barrier.has_opened(generation))
            }
        }
    }
}

#[test]
fn a_barrier_orders_each_phase_before_the_next() {
    fn phases(team: &Team, number: u32) {
        team.counts.add(number);
        team.meet();
        team.counts.add((number + 1) % team.size());
        team.meet();
        assert!(team.counts.all_are(2));
    }
    model(PREEMPTIONS, || Team::run(2, phases));
    model(2, || Team::run(3, phases));
}

#[test]
fn a_barrier_does_not_wait_for_a_thread_that_has_left() {
    model(2, || {
        Team::run(3, |team, number| {
            team.counts.add(number);
            if number > 0 {
                team.meet();
                assert!(team.counts.all_are(1));
                team.meet();
            } else if team.barrier.depart(team.size()) {
                team.release();
            }
        });
    });
}

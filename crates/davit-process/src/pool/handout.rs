//! Handing a job's parts to workers, and getting back those that none picks up.
//!
//! A thread with several parts posts the upper half to that half's first worker, then the upper half
//! of the rest, and so on; each worker does the same with what it gets. So the posts form a binomial
//! tree, and waking and joining `n` workers each take `log2(n)` steps.

use smallvec::SmallVec;

use super::mailbox::{Mailbox, Worker};
use super::share::Share;

/// Work for several threads.
pub trait Job: Sync {
    /// Runs on a worker. It runs the share's first part, and passes on the others with a [`Handout`].
    fn work(&self, share: Share);
}

/// What a mailbox carries.
#[derive(Clone, Copy)]
pub struct Post {
    /// It is live until the worker finishes: a `Handout` does not end before that.
    pub job: &'static dyn Job,
    pub share: Share,
}

/// The pool, as far as a handout needs it.
pub trait Workers {
    fn mailbox(&self, slot: u32) -> &Mailbox<Post>;
    /// The calling thread is about to post.
    fn before_posting(&self) {}
    /// Starts the worker of a slot, and says whether the system allowed it.
    fn start(&self, slot: u32) -> bool;
}

/// The parts of a job that one thread has posted to workers or kept for later, and must see finished.
pub struct Handout<'a, W: Workers> {
    workers: &'a W,
    job: &'a dyn Job,
    posted: SmallVec<[Share; 7]>,
    /// Single parts whose workers were busy with other jobs.
    kept: Vec<Share>,
    had_to_wake: bool,
}

impl<'a, W: Workers> Handout<'a, W> {
    /// One that has handed out nothing yet. It is large, so it is filled where it stays.
    ///
    /// # Safety
    /// The handout is neither dropped nor leaked before [`is_finished`](Self::is_finished).
    #[inline(always)]
    pub unsafe fn new(workers: &'a W, job: &'a dyn Job) -> Self {
        Self { workers, job, posted: SmallVec::new(), kept: Vec::new(), had_to_wake: false }
    }

    /// Hands out all parts of the share but the first, which is the caller's, and gives that.
    #[inline(always)]
    pub fn keep_first(&mut self, share: Share) -> Share {
        if share.has_several_parts() { self.post_the_rest(share) } else { share }
    }

    fn post_the_rest(&mut self, mut share: Share) -> Share {
        self.workers.before_posting();
        while let Some(upper) = share.split() {
            if !self.post(upper) {
                let first = self.keep_first(upper);
                self.kept.push(first);
            }
        }
        share
    }

    #[inline(always)]
    fn post(&mut self, share: Share) -> bool {
        let slot = share.span().first;
        // SAFETY: the job outlives the handout, which lasts until no worker uses it, as `new` was
        // promised.
        let job = unsafe { std::mem::transmute::<&'a dyn Job, &'static dyn Job>(self.job) };
        let mailbox = self.workers.mailbox(slot);
        match mailbox.post(Post { job, share }) {
            None => return false,
            Some(Worker::Absent) if !self.workers.start(slot) => {
                mailbox.abandon();
                return false;
            }
            Some(worker) => self.had_to_wake |= worker != Worker::Awake,
        }
        self.posted.push(share);
        true
    }

    /// A part that no worker could be given. The other such parts are offered again first, since
    /// their workers may have become free.
    #[inline]
    pub fn take_kept(&mut self) -> Option<Share> {
        let taken = self.kept.pop()?;
        while self.kept.last().copied().is_some_and(|share| self.post(share)) {
            self.kept.pop();
        }
        Some(taken)
    }

    /// A part that its worker has not picked up yet.
    #[inline]
    pub fn take_back(&mut self) -> Option<Share> {
        let withdraw = |share: &Share| self.workers.mailbox(share.span().first).withdraw();
        let position = self.posted.iter().position(withdraw)?;
        let share = self.posted.remove(position);
        Some(self.keep_first(share))
    }

    /// Whether any part is with a worker, or posted to one.
    #[inline]
    pub fn has_posted(&self) -> bool {
        !self.posted.is_empty()
    }

    /// Whether [`take_kept`](Self::take_kept) has anything to give.
    #[inline]
    pub fn has_kept(&self) -> bool {
        !self.kept.is_empty()
    }

    /// Whether [`take_back`](Self::take_back) may have anything to give.
    pub fn has_unclaimed(&self) -> bool {
        self.awaited().any(|slot| self.workers.mailbox(slot).look().has_post())
    }

    /// Whether a part went to a worker that was not running.
    pub fn had_to_wake(&self) -> bool {
        self.had_to_wake
    }

    /// The slots whose workers had not finished at the last [`is_finished`](Self::is_finished).
    pub fn awaited(&self) -> impl Iterator<Item = u32> {
        self.posted.iter().map(|share| share.span().first)
    }

    /// Whether every part has been taken by the caller or finished by a worker.
    #[inline]
    pub fn is_finished(&mut self) -> bool {
        (self.posted.is_empty() || self.collect()) && self.kept.is_empty()
    }

    /// Frees the mailboxes of the workers that have finished, and says whether all have.
    #[inline(never)]
    fn collect(&mut self) -> bool {
        self.posted.retain(|share| !self.workers.mailbox(share.span().first).collect());
        self.posted.is_empty()
    }
}

//! Which thread each segment belongs to, in a few entries for a regular launch.

use davit_access::Thread;

/// Threads whose numbers, and whose first segments, are evenly spaced.
struct Run {
    first_segment: u64,
    first: Thread,
    count: u64,
    segments_each: u64,
    counts_teams: bool,
}

impl Run {
    fn member(&self, position: u64) -> Thread {
        let Thread { team, index } = self.first;
        match self.counts_teams {
            true => Thread { team: team.wrapping_add(position), index },
            false => Thread { team, index: index.wrapping_add(position as u32) },
        }
    }
}

#[derive(Default)]
pub(crate) struct Owners(Vec<Run>);

impl Owners {
    /// The segments from this one up to the next that is noted are the thread's.
    #[inline]
    pub fn note(&mut self, segment: u64, thread: Thread) {
        if let Some(run) = self.0.last_mut() {
            if run.count == 1 {
                run.segments_each = segment - run.first_segment;
                run.counts_teams = thread.team != run.first.team;
            }
            if segment == run.first_segment + run.count * run.segments_each
                && thread == run.member(run.count)
            {
                run.count += 1;
                return;
            }
        }
        let (first_segment, first) = (segment, thread);
        self.0.push(Run { first_segment, first, count: 1, segments_each: 1, counts_teams: false });
    }

    pub fn of(&self, segment: u64) -> Thread {
        let after = self.0.partition_point(|run| run.first_segment <= segment);
        self.0[..after].last().map_or(Thread::default(), |run| {
            run.member(((segment - run.first_segment) / run.segments_each).min(run.count - 1))
        })
    }
}

//! The words of data races: within a region, and with deferred work.

use davit_check::findings::{Actor, Conflict, Pattern, Race};

use super::update::Update;
use super::{Scene, Words, error, verb, warning};
use crate::check::finding::Kind;

/// Such as "iteration 11", or "thread 3 of team 0".
pub fn who(actor: Option<Actor>, race: &Race) -> String {
    match actor {
        None => "a thread".into(),
        Some(Actor { team, thread: Actor::TASK }) => format!("a task of team {team}"),
        Some(Actor { team, thread: 0 }) if race.teams_are_iterations => format!("iteration {team}"),
        Some(Actor { team, thread }) => format!("thread {thread} of team {team}"),
    }
}

impl Scene<'_> {
    pub(super) fn race(&self, race: &Race) -> Words {
        let name = self.name();
        let (part, is_scalar) = match (self.subject, &self.storage) {
            (Some(subject), _) => (subject.part_at(race.offset as isize), subject.is_scalar()),
            (None, Some(storage)) => (storage.element_at(race.offset), storage.is_scalar()),
            (None, None) => ("device memory".into(), false),
        };
        let (later, earlier) = (self.record.actor, race.other.actor);
        let other = match race.is_in_another_region {
            true => "a `nowait` region that it does not wait for".into(),
            false => who(earlier, race)
                .replace("a task", if later == earlier { "another task" } else { "a task" }),
        };
        let updates = ("updates", "updated here");
        let [theirs, own] =
            race.writes.map(|it| if race.pattern == Pattern::Update { updates } else { verb(it) });
        let message = format!(
            "{} {} {part}, which {other} {}, and nothing orders them",
            who(later, race),
            own.0,
            theirs.0
        );

        let name = name.as_deref().unwrap_or("...");
        let atomic = if self.is_fortran { "`!$omp atomic`" } else { "`#pragma omp atomic`" };
        let in_one_team = later.zip(earlier).is_some_and(|(one, other)| one.team == other.team);
        let has_task = [later, earlier].iter().flatten().any(|it| it.thread == Actor::TASK);
        let message = match race.is_only_possible {
            true => format!(
                "threads write {part} under a lock, and would race if they were in different teams"
            ),
            false => message,
        };
        let help = match race.pattern {
            _ if race.is_in_another_region => {
                format!("give both regions `depend(inout: {name})`, or put a `taskwait` between them")
            }
            _ if race.is_only_possible || race.is_locked && !in_one_team => {
                format!("`critical` and locks order only the threads of one team; use {atomic} or a `reduction`")
            }
            _ if has_task => format!("order them with `depend` clauses or a `taskwait`, or use {atomic}"),
            Pattern::Update if is_scalar => self.cure_for_scalar(name, atomic),
            Pattern::Update => format!("put {atomic} on the update, or add a `reduction` over the array"),
            Pattern::Overwrite => format!(
                "if each iteration needs its own, add `private({name})` or `lastprivate`; otherwise have only one write it, or use `atomic write`"
            ),
            Pattern::Exchange if in_one_team => {
                "put a barrier between them, or remove a `nowait`; if they are iterations of one loop, read from a copy".into()
            }
            Pattern::Exchange => format!(
                "no barrier orders teams: read from a copy of `{name}` that the region does not write, or use two regions"
            ),
        };
        if race.is_only_possible {
            return warning(Kind::DataRace, message, own.1, help);
        }
        if race.is_same_value && race.pattern == Pattern::Overwrite {
            return warning(
                Kind::DataRace,
                message + "; in this run they stored the same value",
                own.1,
                help,
            );
        }
        error(Kind::DataRace, message, own.1, help)
    }

    fn cure_for_scalar(&self, name: &str, atomic: &str) -> String {
        // Of a pointer it takes the section, and a member cannot be reduced.
        let item = self.subject.and_then(|it| it.item.as_deref()).unwrap_or(name);
        let is_member = name.contains(['.', '>', '%']);
        match Update::of(&self.statement, name) {
            Update::Capture => format!(
                "each iteration uses the value of `{name}` that it changes; take that with `atomic capture`"
            ),
            _ if is_member => {
                format!(
                    "add a `reduction` of a local variable, and store that in `{name}` afterwards"
                )
            }
            Update::Reduction(operator @ ("max" | "min")) => {
                format!(
                    "add `reduction({operator}: {item})` to each construct that shares the loop"
                )
            }
            Update::Reduction(operator) => format!(
                "add `reduction({operator}: {item})` to each construct that shares the loop, or use {atomic}"
            ),
            Update::Other => format!(
                "if the loop gathers a sum, a maximum or the like in `{name}`, add that `reduction` to each construct that shares it"
            ),
        }
    }

    pub(super) fn unordered(&self, conflict: Conflict, offset: usize) -> Words {
        let (title, name) = (self.title(), self.name().unwrap_or("...".into()));
        match conflict {
            Conflict::Host { is_write } => error(
                Kind::DataRace,
                format!(
                    "the host {} {} while a `nowait` construct may be copying it",
                    if is_write { "changes" } else { "reads" },
                    self.part(offset as isize)
                ),
                verb(is_write).1,
                "put a `taskwait` before it".into(),
            ),
            Conflict::Unmapping => error(
                Kind::DataRace,
                format!(
                    "{title} is copied back and unmapped while a `nowait` region may be changing it"
                ),
                "the mapping ends here",
                "put a `taskwait` before the end of the mapping".into(),
            ),
            Conflict::Construct => warning(
                Kind::DataRace,
                format!(
                    "a construct uses {title} while a `nowait` construct may be using it, and one of them copies it"
                ),
                "this does not wait",
                format!(
                    "give both constructs `depend(inout: {name})`, or put a `taskwait` between them"
                ),
            ),
        }
    }
}

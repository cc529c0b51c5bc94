//! The words of findings about what device code does, apart from its accesses to mapped data.

use davit_check::findings::Fault;

use super::{Scene, Words, error, verb, warning};
use crate::check::finding::Kind;
use crate::display::signal_name;

impl Scene<'_> {
    pub(super) fn device_code_words(&self) -> Option<Words> {
        Some(match &self.record.fault {
            &Fault::Overrun { is_write, is_freed: true, .. } => error(
                Kind::UseAfterUnmap,
                format!("the device {} {} after it was freed", verb(is_write).0, self.storage.as_ref()?.title()),
                verb(is_write).1,
                "free it after its last use, and keep no pointer to a variable whose scope has ended".into(),
            ),
            &Fault::Overrun { offset, is_write, .. } => {
                let (storage, (verb, label)) = (self.storage.as_ref()?, verb(is_write));
                let (part, extent, memory) = (storage.part_at(offset), storage.extent(), storage.memory());
                let message = format!("in {memory} memory, the device {verb} {part}{extent}");
                error(Kind::OutOfBounds, message, label, "check the index, or make the array larger".into())
            }
            &Fault::Crash { signal, address } => error(
                Kind::DeviceCrash,
                match address {
                    Some(..4096) => "the device follows a null pointer".into(),
                    Some(address) => format!("the device cannot access {address:#x}"),
                    None => format!("device code ends by {}", signal_name(signal)),
                },
                "it ends here",
                "fix any finding above first; otherwise, debug the region under `davit run`".into(),
            ),
            Fault::HostFunction { .. } => error(
                Kind::HostFunctionPointer,
                format!(
                    "the device calls {}, which holds the host's address of a function",
                    self.name().map_or("a pointer".into(), |name| format!("`{name}`"))
                ),
                "called here",
                "take the function's address in a region, or make it `declare target indirect` and pass the \
                 pointer with no clause; store omp_get_mapped_ptr of it in mapped data"
                    .into(),
            ),
            Fault::HostOnlyCall { name } => warning(
                Kind::HostOnlyCall,
                format!("the device calls `{}`, which no GPU has", crate::check::variable::demangle(name)),
                "called here",
                "call it on the host, and pass the result to the region".into(),
            ),
            Fault::Trap { message } => error(
                Kind::DeviceCrash,
                format!("the region cannot go on: {message}"),
                "it ends here",
                "fix any finding above first; a GPU would end the region here too".into(),
            ),
            &Fault::DivergentBarrier { absent, has_exited } => error(
                Kind::DivergentBarrier,
                format!(
                    "not all threads of the team reach this barrier: thread {absent} {}",
                    if has_exited { "has ended" } else { "is at another" }
                ),
                "some threads wait here",
                "move the barrier, or the construct that ends in one, out of code that only some threads run".into(),
            ),
            Fault::Deadlock { waits_in_a_loop: true } => error(
                Kind::Deadlock,
                "the region never ends: its threads wait for a value that none of them can change".into(),
                "a thread waits here",
                "release each lock on every path and take locks in one order; do not wait for another team".into(),
            ),
            Fault::Deadlock { .. } => error(
                Kind::Deadlock,
                "the region never ends: its threads wait for others, which cannot get here".into(),
                "a thread waits here",
                "have all threads of a team meet the same barriers, in the same order".into(),
            ),
            _ => return None,
        })
    }
}

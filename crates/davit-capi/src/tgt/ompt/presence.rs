//! Whether libomp could find a tool, answered without starting libomp.
#![forbid(unsafe_code)]

use davit_process::loader::{self, Exports};
use davit_process::setting::{OMP_TOOL, OMP_TOOL_LIBRARIES};

pub(super) fn may_have_tool() -> bool {
    // libomp has a weak `ompt_start_tool` of its own, which `dlsym` would find first.
    let tool_in = |object: &Exports<'_>| {
        let start = object.address_of(c"ompt_start_tool");
        start.filter(|_| object.address_of(c"__kmpc_fork_call").is_none())
    };
    OMP_TOOL.get_or_default()
        && (OMP_TOOL_LIBRARIES.is_set() || loader::find_exports(tool_in).is_some())
}

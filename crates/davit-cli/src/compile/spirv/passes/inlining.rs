//! Readying a module to be inlined whole into its kernels.

use super::ir::{CODE, Call, Function, GENERIC, Module, assignment, split, typed};
use super::parallel::{BODY, Heads, PARALLEL};

/// What `printf` is called until its strings have been moved, so that the optimizer leaves it alone.
pub const PRINTF: &str = "@__davit_printf";

/// Gives all functions one calling convention, since a call with another is undefined, and has each
/// that is no kernel inlined and then dropped.
pub fn unify_functions(module: &mut Module) {
    // Without its flags the module is not OpenMP's, so LLVM assumes nothing of the runtime.
    let is_dropped =
        ["!llvm.module.flags", "!llvm.dbg.cu", "@llvm.used", "@llvm.compiler.used", "$"];
    module.others.retain(|line| !is_dropped.iter().any(|start| line.starts_with(start)));
    let plain = |line: &mut String| {
        *line = line.replacen(" spir_func ", " ", 1).replacen("@printf(", &format!("{PRINTF}("), 1);
    };
    module.others.iter_mut().filter(|line| line.starts_with("declare ")).for_each(plain);
    module
        .others
        .iter_mut()
        .filter(|line| line.starts_with('@'))
        .for_each(|line| *line = variable(line));
    for function in &mut module.functions {
        function.body.iter_mut().for_each(plain);
        let Some(head) = Call::of(&function.head) else { continue };
        let words = head.before.split_whitespace().skip(1);
        let kept: Vec<_> =
            words.filter(|word| !LINKAGE.contains(word) && *word != "spir_func").collect();
        let start = if function.is_kernel() { "define" } else { "define internal" };
        let before = &format!("{start} {} ", kept.join(" "));
        let after = " addrspace(9) alwaysinline convergent nounwind {";
        function.head = Call { before, after, ..head }.print();
    }
}

const LINKAGE: [&str; 11] = [
    "private",
    "internal",
    "available_externally",
    "linkonce",
    "linkonce_odr",
    "weak",
    "weak_odr",
    "dso_local",
    "hidden",
    "protected",
    "default",
];

/// SPIR-V has no weak variables, and the host looks up only the visible ones.
fn variable(line: &str) -> String {
    let (Some(name), rest) = assignment(line) else { return line.into() };
    let rest = split(rest)
        .into_iter()
        .filter(|part| !part.starts_with("comdat"))
        .collect::<Vec<_>>()
        .join(", ");
    let words: Vec<_> = rest.split(' ').take_while(|word| LINKAGE.contains(word)).collect();
    if words.is_empty() {
        return format!("{name} = {rest}");
    }
    let is_hidden = words.iter().any(|word| ["private", "internal", "hidden"].contains(word));
    let is_visible = !is_hidden
        && !name.ends_with("_dynamic_environment")
        && !rest.contains("addrspace(3) global");
    let rest = rest.get(words.join(" ").len()..).unwrap_or_default();
    format!("{name} = {}{rest}", if is_visible { "protected" } else { "internal" })
}

/// `simd` would have clang vectorize a loop, to widths that SPIR-V may not have.
pub fn drop_loop_hints(function: &mut Function) {
    function.rewrite(|line| {
        let is_hint = |part: &&str| {
            part.starts_with("!llvm.loop ") || part.starts_with("!llvm.access.group ")
        };
        let parts = line.contains("!llvm.").then(|| split(line))?;
        Some(vec![parts.into_iter().filter(|part| !is_hint(part)).collect::<Vec<_>>().join(", ")])
    });
}

/// Gives `__kmpc_parallel_60` a function that unpacks a region's captured variables with their own types,
/// so that the call of the region can be inlined.
pub fn add_thunks(module: &mut Module) {
    let heads = Heads::of(module);
    let mut thunks = Vec::new();
    for function in &mut module.functions {
        function.rewrite(|line| {
            let mut call = Call::of(line).filter(|it| it.callee == PARALLEL)?;
            let region = heads.region(&call)?;
            let name = format!("@davit.thunk.{}", thunks.len());
            thunks.push(thunk(&name, &region)?);
            let (body, wrapper) = (format!("{CODE} {name}"), format!("{CODE} null"));
            call.arguments.get_mut(BODY..BODY + 2)?.copy_from_slice(&[&body, &wrapper]);
            Some(vec![call.print()])
        });
    }
    module.functions.extend(thunks);
}

fn thunk(name: &str, region: &Call<'_>) -> Option<Function> {
    let (mut body, mut arguments) = (Vec::new(), vec![format!("{GENERIC} %thread"); 2]);
    for (index, parameter) in region.arguments.iter().skip(2).enumerate() {
        let (kind, _) = typed(parameter)?;
        body.push(format!(
            "%slot{index} = getelementptr {GENERIC}, {GENERIC} %captured, i64 {index}"
        ));
        body.push(format!("%value{index} = load {kind}, {GENERIC} %slot{index}"));
        arguments.push(format!("{kind} %value{index}"));
    }
    body.push(format!("call addrspace(9) void {}({})", region.callee, arguments.join(", ")));
    body.push("ret void".into());
    Some(Function {
        head: format!("define void {name}({GENERIC} %thread, {GENERIC} %captured) {{"),
        body,
    })
}

/// Starts the runtime before a kernel's first instruction, since its own variables may be the team's.
pub fn start_at_once(kernel: &mut Function) {
    let start = kernel
        .body
        .iter()
        .filter_map(|line| Call::of(line))
        .find(|it| it.callee == "@__kmpc_target_init");
    let start = start.and_then(|it| {
        Some(format!("call addrspace(9) void @__davit_start({})", it.arguments.first()?))
    });
    kernel.prepend(Vec::from_iter(start));
}

/// clang 23 declares `frexp` and the others that give a second result as if they wrote no memory.
pub fn allow_second_results(module: &mut Module) {
    let bodies = module.functions.iter_mut().flat_map(|function| &mut function.body);
    for line in module.others.iter_mut().chain(bodies).filter(|line| line.contains("__spirv_ocl_"))
    {
        if let Some(call) =
            Call::of(line).filter(|it| it.arguments.iter().any(|it| it.starts_with(GENERIC)))
        {
            let after = if line.starts_with("declare ") { " addrspace(9)" } else { "" };
            *line = Call { after, ..call }.print();
        }
    }
}

/// Gives a kernel the variable that the runtime keeps its thread's state in.
pub fn give_thread_state(kernel: &mut Function) {
    kernel.rewrite(|line| {
        Call::of(line).filter(|it| it.callee == "@__davit_thread")?;
        let cast = |result| format!("{result} = addrspacecast ptr %davit.thread to {GENERIC}");
        Some(assignment(line).0.map(cast).into_iter().collect())
    });
    // The runtime checks that it fits.
    kernel.prepend(vec![format!("%davit.thread = alloca [{THREAD_BYTES} x i8], align 8")]);
}

pub const THREAD_BYTES: usize = 128;

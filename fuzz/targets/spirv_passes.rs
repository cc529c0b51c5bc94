//! The passes over the text of LLVM's IR, behind `davit cc --offload-arch=spirv64`.
#![no_main]

#[path = "../../crates/davit-cli/src/compile/spirv/passes/mod.rs"]
mod passes;

libfuzzer_sys::fuzz_target!(|text: &str| {
    let lowered = passes::after_folding(&passes::after_inlining(&passes::before_inlining(text)));
    assert!(lowered.len() < (text.len() + passes::THREAD_BYTES) * 4096);
    let _ = passes::finish(&lowered);
});

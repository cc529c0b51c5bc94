//! SPIR-V modules: reading them, rewriting them for a driver, and splitting a launch's arguments.
#![no_main]
#![allow(dead_code, unused_imports, reason = "the product's modules are compiled in whole")]

#[path = "../../crates/davit-hal/src/image/mod.rs"]
mod image;

use davit_hal::*;
use image::Format;
use image::spirv::{ADDRESS_KERNEL, Abilities, Module, Signature, Value};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    if Format::of(input) == Format::SpirV
        && let Ok(module) = Module::parse(input)
    {
        module.kernels.values().take(8).for_each(arguments_are_split);
        for is_able in [false, true] {
            rewriting_keeps_the_module(&module, is_able);
        }
    }
});

fn rewriting_keeps_the_module(old: &Module, is_able: bool) {
    let driver =
        Abilities { finds_variables: is_able, finds_functions: is_able, has_lockstep: is_able };
    let new = Module::parse(&old.for_driver(driver)).expect("a rewritten module is well formed");
    let variables = |module: &Module| -> Vec<_> {
        module.variables.iter().map(|it| (it.name.clone(), it.bytes)).collect()
    };
    assert_eq!(variables(&new), variables(old));
    let is_added =
        !is_able && !old.variables.is_empty() && !old.kernels.contains_key(ADDRESS_KERNEL);
    assert_eq!(new.kernels.len(), old.kernels.len() + usize::from(is_added));
    assert!(!is_added || new.kernels[ADDRESS_KERNEL].check(Arguments::Words(&[0])).is_ok());
    for (name, signature) in &old.kernels {
        assert_eq!(format!("{signature:?}"), format!("{:?}", new.kernels[name]));
    }
}

/// Each parameter is set once, in order, from bytes of its own.
fn arguments_are_split(signature: &Signature) {
    static BLOCK: [u8; 256] = [0; _];
    let blocks = (0..=BLOCK.len()).step_by(4).map(|bytes| Arguments::Block(&BLOCK[..bytes]));
    for arguments in blocks.chain((0..=8).map(|count| Arguments::Words(&[0; 8][..count]))) {
        let (mut next, mut unused) = (0, BLOCK.as_ptr());
        let outcome = signature.split(arguments, 0, |index, value| {
            assert_eq!(index, next);
            next += 1;
            if let (Arguments::Block(_), Value::Bytes(bytes)) = (arguments, value) {
                assert!(bytes.as_ptr() >= unused);
                unused = bytes.as_ptr_range().end;
            }
            Ok(())
        });
        assert!(outcome.is_ok() || next == 0, "a launch was refused half way");
    }
}

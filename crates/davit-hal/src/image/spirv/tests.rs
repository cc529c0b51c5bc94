use std::process::Command;

use davit_testkit::{llvm, repository, run, scratch, tool};
use proptest::prelude::*;

use super::codes::*;
use super::*;
use crate::image::intel::Code;
use crate::{Arguments, ErrorKind};

const UNABLE: Abilities =
    Abilities { finds_variables: false, finds_functions: false, has_lockstep: false };

fn compiled(flags: &[&str]) -> Vec<u8> {
    let folder = scratch();
    let mut clang = Command::new(llvm("bin/clang"));
    clang.args(["--target=spirv64", "-cl-std=CL3.0", "-c"]).args(flags);
    run(clang.arg(repository("tests/spirv/kernels.cl")).arg("-o").arg(folder.path().join("k")))
        .ok();
    std::fs::read(folder.path().join("k")).unwrap()
}

#[test]
fn names_and_sizes_are_read_at_each_level_of_optimization() {
    for level in ["-O0", "-O2"] {
        let module = Module::parse(&compiled(&[level])).unwrap();
        let variables: Vec<_> = module.variables.iter().map(|v| (&*v.name, v.bytes)).collect();
        assert!(variables.contains(&("counter", 4)) && variables.contains(&("table", 6)));
        assert_eq!((variables.len(), module.functions.len()), (2, 1), "{variables:?}");
        assert_eq!(module.kernels["fixed"].required_group_size, Some([4, 2, 1]));

        // The padding after the last parameter may be left out.
        let fits =
            |bytes| module.kernels["shapes"].check(Arguments::Block(&vec![0; bytes])).is_ok();
        assert_eq!([145, 146, 160, 161].map(fits), [false, true, true, false]);
    }
}

#[test]
fn a_rewritten_module_is_valid() {
    let folder = scratch();
    let (plain, linked) = (folder.path().join("plain"), folder.path().join("linked"));
    std::fs::write(&plain, compiled(&["-O2"])).unwrap();
    run(Command::new(tool("pocl/bin/spirv-link")).arg(&plain).arg("-o").arg(&linked)).ok();
    for path in [plain, linked] {
        let rewritten = Module::parse(&std::fs::read(&path).unwrap()).unwrap().for_driver(UNABLE);
        let module = Module::parse(&rewritten).unwrap();
        assert!(module.kernels.contains_key(ADDRESS_KERNEL));
        assert!(module.for_driver(UNABLE) == rewritten, "the kernel is added only once");
        assert!(module.variables.iter().any(|v| v.name == "counter" && v.exported));
        std::fs::write(&path, rewritten).unwrap();
        run(Command::new(tool("pocl/bin/spirv-val")).arg(&path)).ok();
    }
}

#[test]
fn every_truncation_is_refused() {
    let image = compiled(&["-O2"]);
    for length in 0..image.len() {
        let kind = Code::unpack(&image[..length]).err().map(|error| error.kind());
        assert_eq!(kind, Some(ErrorKind::InvalidImage), "{length} bytes");
    }
}

#[test]
fn damage_never_panics() {
    let image = compiled(&["-O2"]);
    let word =
        prop_oneof![any::<u32>(), 0..400_u32, (1..6_u32, 0..90_u32).prop_map(|w| w.0 << 16 | w.1)];
    let damage = prop::collection::vec((1..image.len() / 4, word), 1..4);
    let outcome = proptest::test_runner::TestRunner::deterministic().run(&damage, |damage| {
        let mut image = image.clone();
        damage.iter().for_each(|&(at, word)| image.as_chunks_mut().0[at] = word.to_le_bytes());
        if let Ok(module) = Module::parse(&image) {
            module.for_driver(UNABLE);
            for signature in module.kernels.values() {
                let _ = signature.split(Arguments::Block(&[0; 160]), 0, |_, _| Ok(()));
                let _ = signature.split(Arguments::Words(&[0; 3]), 0, |_, _| Ok(()));
            }
        }
        Ok(())
    });
    outcome.unwrap();
}

/// A linked module of version 1.4 with a variable for each name, and then these instructions.
fn assembled(names: &[Vec<u8>], bound: u32, last: &[(Op, &[u32])]) -> Vec<u8> {
    let mut words = vec![0x0723_0203, VERSION_1_4, GENERATOR_LINKER << 16, bound, 0];
    let mut emit = |opcode, operands: &[u32]| rewrite::emit(&mut words, opcode, operands);
    emit(Op::Capability, &[Capability::Int64 as u32]);
    emit(Op::MemoryModel, &[ADDRESSING_PHYSICAL_64, MEMORY_MODEL_OPENCL]);
    for (id, name) in (10..).zip(names) {
        let padded = [name, &[0; 4][..]].concat();
        let text = padded.as_chunks().0.iter().copied().map(u32::from_le_bytes);
        emit(Op::Name, &[id].into_iter().chain(text).collect::<Vec<_>>());
    }
    emit(Op::TypeInt, &[1, 32, 0]);
    emit(Op::TypePointer, &[2, StorageClass::CrossWorkgroup as u32, 1]);
    for id in (10..).take(names.len()) {
        emit(Op::Variable, &[2, id, StorageClass::CrossWorkgroup as u32]);
    }
    last.iter().for_each(|&(opcode, operands)| emit(opcode, operands));
    words.into_iter().flat_map(u32::to_le_bytes).collect()
}

#[test]
fn a_module_is_refused_by_its_limit_unless_it_can_be_rewritten() {
    let many = |count: usize| Vec::from_iter((0..count).map(|n| format!("v{n}").into_bytes()));
    // A byte that is not UTF-8 becomes three.
    let long = |bytes: usize| vec![vec![0xff; bytes / 3]];
    let cases = [
        ((many(65_000), 70_000), (many(65_001), 70_000), "65001 named variables"),
        ((long(250_000), 11), (long(250_002), 11), "the limit is 250000"),
        ((many(1), 0x3f_ffff - 10), (many(1), 0x3f_ffff - 9), "the limit is 4194303"),
    ];
    for (largest, beyond, cause) in cases {
        let module = Module::parse(&assembled(&largest.0, largest.1, &[])).unwrap();
        let rewritten = module.for_driver(UNABLE);
        let bound = u32::from_le_bytes(rewritten.as_chunks().0[BOUND_WORD]);
        assert!(bound as usize <= largest.1 as usize + module.added_ids());
        assert_eq!(Module::parse(&rewritten).unwrap().variables.len(), largest.0.len());
        let refusal = Module::parse(&assembled(&beyond.0, beyond.1, &[])).err().unwrap();
        assert!(refusal.to_string().contains(cause), "{refusal}");
    }
}

/// Rewriting would use it before it is declared.
#[test]
fn a_type_after_a_function_is_refused() {
    let (void, function_type) = ((Op::TypeVoid, &[5][..]), (Op::TypeFunction, &[3, 1][..]));
    let (function, end) = ((Op::Function, &[1, 4, 0, 3][..]), (Op::FunctionEnd, &[][..]));
    assert!(Module::parse(&assembled(&[], 6, &[void, function_type, function, end])).is_ok());
    assert!(Module::parse(&assembled(&[], 6, &[function_type, function, end, void])).is_err());
}

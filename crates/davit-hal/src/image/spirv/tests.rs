use std::process::Command;

use davit_testkit::{llvm, repository, run, scratch, tool};
use proptest::prelude::*;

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

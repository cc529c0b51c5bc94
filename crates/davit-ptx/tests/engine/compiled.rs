//! What clang makes of C and of NVIDIA's libdevice.

use std::process::Command;

use davit_ptx::Module;
use davit_testkit::{llvm, repository, run, tool};

use crate::rig::{Rig, checked};

fn compile(level: &str) -> String {
    let mut clang = Command::new(llvm("bin/clang"));
    clang.args([
        "--target=nvptx64-nvidia-cuda",
        "-march=sm_80",
        "--cuda-feature=+ptx80",
        "-S",
        "-o-",
        level,
    ]);
    clang.args(["-gline-directives-only", "-Xclang", "-mlink-builtin-bitcode", "-Xclang"]);
    clang.arg(tool("cuda/nvvm/libdevice/libdevice.10.bc"));
    run(clang.arg(repository("crates/davit-ptx/tests/engine/math.c"))).ok().stdout
}

#[test]
fn libdevice_agrees_with_the_host() {
    for level in ["-O0", "-O2"] {
        let text = compile(level);
        let rig = Rig::of_text(&text);
        assert_eq!(rig.module.errors(), []);
        let inputs: Vec<_> = (1..=40).map(|it| [1.7f64.powi(it - 8); 8]).collect();
        let rows = rig.transform("math", checked(1, 40), &inputs);
        for (row, &[x, ..]) in rows.iter().zip(&inputs) {
            let single = f64::from(x as f32);
            let expected = [
                x.sin(),
                x.ln(),
                x.powf(0.3),
                x.atan(),
                x.cbrt(),
                single.cos(),
                (-single).exp(),
                single.ln_1p(),
            ];
            for (index, (got, wanted)) in row.iter().zip(expected).enumerate() {
                let tolerance = if index < 5 { 1e-15 } else { 4e-7 };
                assert!(
                    (got - wanted).abs() <= tolerance * wanted.abs() + 1e-37,
                    "{index} of {x}: {got}"
                );
            }
        }
        let device = rig.device.portable();
        let portable = Rig { module: Module::load(&device, vec![text.into()]).unwrap(), device };
        assert_eq!(portable.transform("math", checked(1, 40), &inputs), rows);
    }
}

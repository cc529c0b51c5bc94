//! nvcc's fatbins, on the CUDA backend and on the software GPU.

use std::process::Command;

use davit::{Args, Backend, Device, ErrorKind, Grid};
use davit_gpu_rig::{Vendor, kernel_image};
use davit_testkit::{repository, run, scratch, tool};

use super::{assert_says, gpus, load};

/// Each part is a kind, an architecture and the code.
fn fatbin(parts: &[(&str, u32, &[u8])], compression: &str) -> Vec<u8> {
    let (folder, mut fatbinary) = (scratch(), Command::new(tool("cuda/bin/fatbinary")));
    for (index, (kind, architecture, code)) in parts.iter().enumerate() {
        std::fs::write(folder.path().join(index.to_string()), code).unwrap();
        fatbinary.arg(format!("--image3=kind={kind},sm={architecture},file={index}"));
    }
    fatbinary.args(["--64", "--create=out", "--compress-all", "--compress-mode", compression]);
    run(fatbinary.current_dir(&folder)).ok();
    std::fs::read(folder.path().join("out")).unwrap()
}

fn adds(device: Device, image: &[u8]) {
    let (queue, values) =
        (device.create_queue().unwrap(), device.buffer_from(&[1_u32, 2]).unwrap());
    let add = load(device, image).unwrap().kernel("add").unwrap();
    // SAFETY: the arguments match, and there is an element for each work-item.
    unsafe { queue.launch(&add, &Grid::new([1], [2]), &Args::new().value(10_u32).buffer(&values)) }
        .unwrap();
    assert_eq!(queue.read(&values).unwrap(), [11, 12]);
}

#[test]
fn the_code_that_suits_the_device_is_taken_however_it_is_compressed() {
    if Vendor::of_child().is_none() {
        let child = run(Vendor::Cuda.child().env("DAVIT_EMULATE", "1")).ok();
        return assert!(child.stdout.contains("1 passed"));
    }
    let emulator =
        davit::devices().find(|it| it.platform().backend() == Backend::Emulator).unwrap();
    let gpu = gpus(Vendor::Cuda)[0];
    let source = repository("crates/davit-conformance/kernels/compute.c");
    let [own, newer] = ["sm_80", "sm_90"].map(|processor| kernel_image(&source, processor));
    let ptx = std::fs::read(repository("crates/davit-conformance/images/ptx/compute.ptx")).unwrap();
    for compression in ["none", "speed", "size"] {
        let with_cubin = fatbin(&[("elf", 90, &newer), ("elf", 80, &own)], compression);
        let with_ptx = fatbin(&[("elf", 90, &newer), ("ptx", 70, &ptx)], compression);
        for device in [gpu, emulator] {
            adds(device, &with_cubin);
            adds(device, &with_ptx);
            let cut = &with_ptx[..with_ptx.len() - 9];
            assert_says(device.check_image(cut), ErrorKind::InvalidImage, &["cut short"]);
        }
    }
    let too_new = fatbin(&[("elf", 90, &newer)], "size");
    assert_says(gpu.check_image(&too_new), ErrorKind::IncompatibleImage, &["is for sm_90"]);
    adds(emulator, &too_new);
}

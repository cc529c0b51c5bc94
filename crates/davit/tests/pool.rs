//! The pool that the CPU devices share. Nothing else may use it meanwhile, so this is one test.

mod common;

use common::cpu;
use davit::MemoryKind;

const MEBIBYTE: usize = 1 << 20;

/// Allocates and frees a block, and gives its address.
fn use_once(device: usize, bytes: usize) -> usize {
    cpu(device).allocate(MemoryKind::Device, bytes, 4096).unwrap().address()
}

fn mapped_bytes() -> usize {
    let pages = std::fs::read_to_string("/proc/self/statm").unwrap();
    pages.split(' ').next().unwrap().parse::<usize>().unwrap() * 4096
}

#[test]
fn cpu_devices_reuse_each_others_memory_and_keep_one_bounded_cache() {
    let first = use_once(0, 100_000);
    assert!(first.is_multiple_of(4096));
    assert_eq!(use_once(0, 100_001), first);

    let before = mapped_bytes();
    let kept = || mapped_bytes().saturating_sub(before) / MEBIBYTE;
    let blocks = [0, 1, 2, 3, 0].map(|device| use_once(device, 40 * MEBIBYTE));
    assert_eq!(blocks, [blocks[0]; 5]);
    assert!((40..50).contains(&kept()), "{} MiB", kept());

    // Twice what was ever in use at once.
    for mebibytes in 1..=48 {
        use_once(mebibytes % 4, mebibytes * MEBIBYTE);
    }
    assert!(kept() <= 2 * 48 + 1, "{} MiB", kept());

    let allocate = |device| cpu(device).allocate(MemoryKind::Device, 400 * MEBIBYTE, 64);
    drop([0, 1, 2, 3].map(allocate));
    assert!(kept() <= 1024, "{} MiB", kept());
    cpu(1).release_cached_memory();
    assert!(kept() < 10, "{} MiB", kept());
}

//! The CPU device's calling convention, beyond what the conformance suite asks of every device.

mod common;

use common::{cpu, load, run};
use davit::{Args, Arguments, ErrorKind, Grid, MemoryKind};

fn words(len: usize) -> davit::Buffer<u32> {
    cpu(0).buffer(MemoryKind::Host, len).unwrap()
}

#[test]
fn barriers_keep_deep_frames_and_tolerate_early_exits() {
    let program = load(
        "#include <davit/device.h>
        __attribute__((noinline)) static uint32_t pass(uint32_t *ring, uint32_t me, int depth) {
          volatile uint32_t private[500];
          private[me % 500] = ring[(me + 2) % 1024];
          davit_barrier();
          ring[me] = private[me % 500];
          davit_barrier();
          return depth ? pass(ring, me, depth - 1) + 0 * private[me % 500] : ring[me];
        }
        DAVIT_KERNEL(rotate, (uint32_t *, out)) {
          DAVIT_SHARED uint32_t ring[1024];
          uint32_t me = davit_local_id(0) + 32 * davit_local_id(1);
          if (me % 2 == 0) return;
          ring[me] = me;
          davit_barrier();
          out[1024 * davit_group_id(0) + me] = pass(ring, me, 4);
        }",
    );
    let mut out = words(8 * 1024);
    run(&program.kernel("rotate").unwrap(), Grid::new([8, 1], [32, 32]), &Args::new().buffer(&out))
        .unwrap();
    let expected: Vec<_> = (0..8 * 1024).map(|item| item % 2 * ((item + 10) % 1024)).collect();
    assert_eq!(out.host_slice().unwrap(), expected);
}

#[test]
fn a_plain_function_gets_the_block_for_each_item_or_words_once() {
    let program = load(
        "void by_block(unsigned **block) { __atomic_fetch_add(*block, 1, __ATOMIC_RELAXED); }
        void by_words(unsigned *count, long step) { *count += step; }",
    );
    let (mut count, grid) = (words(1), Grid::new([7, 2], [3, 1]));
    run(&program.kernel("by_block").unwrap(), grid, &Args::new().buffer(&count)).unwrap();
    let words = Arguments::Words(&[count.address() as u64, 100]);
    // SAFETY: these are its parameters.
    unsafe { program.kernel("by_words").unwrap().run(&grid, words) }.unwrap();
    assert_eq!(count.host_slice().unwrap(), [142]);
}

#[test]
fn a_failure_at_a_barrier_ends_the_launch_and_names_the_item() {
    let program = load(
        r#"#include <davit/device.h>
        DAVIT_KERNEL(choosy, (uint32_t, bad)) {
          davit_barrier();
          if (davit_global_id(0) == bad) davit_cpu_fail("not this one");
          davit_barrier();
        }"#,
    );
    let (kernel, grid) = (program.kernel("choosy").unwrap(), Grid::new([50], [8]));
    let error = run(&kernel, grid, &Args::new().value(19_u32)).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::KernelFault);
    assert_eq!(
        error.to_string(),
        "kernel `choosy`: work-item [3, 0, 0] of group [2, 0, 0] failed: not this one"
    );
    run(&kernel, grid, &Args::new().value(400_u32)).unwrap();
}

#[test]
fn a_kernel_in_cpp_takes_sixteen_parameters_and_prints() {
    let folder = davit_testkit::scratch();
    let parameters: String = (1..15).map(|at| format!(", (int16_t, p{at})")).collect();
    let source = format!(
        "#include <davit/services.h>
        DAVIT_KERNEL(last, (uint32_t *, out){parameters}, (const double, real)) {{
          *out = p14 + davit_fprintf(davit_fopen(\"/dev/null\", \"w\"), \"%s %.3f %d\", \"ab\", real, p1);
        }}"
    );
    let path = folder.path().join("last.cpp");
    std::fs::write(&path, source).unwrap();
    let mut compiler = davit_testkit::compiler(&path);
    compiler
        .args(["-shared", "-fPIC", "-o", "last.so", "-I"])
        .arg(davit_testkit::repository("include"));
    davit_testkit::run(compiler.current_dir(&folder)).ok();
    // SAFETY: the test's own code.
    let program =
        unsafe { cpu(0).load(&std::fs::read(folder.path().join("last.so")).unwrap()) }.unwrap();
    let mut out = words(1);
    let args = (1..15_i16).fold(Args::new().buffer(&out), Args::value).value(12.5_f64);
    run(&program.kernel("last").unwrap(), Grid::SINGLE, &args).unwrap();
    drop(args);
    assert_eq!(out.host_slice().unwrap(), [14 + "ab 12.500 1".len() as u32]);
}

#[test]
fn items_that_skip_a_barrier_run_once_wherever_they_are_in_a_row() {
    let program = load(
        "#include <davit/device.h>
        DAVIT_KERNEL(visit, (uint32_t *, visits), (uint32_t, waiting)) {
          uint32_t me = davit_local_id(0) + 4 * davit_local_id(1);
          if (waiting >> me & 1) davit_barrier();
          visits[davit_local_id(0) + 4 * davit_local_id(1)]++;
        }",
    );
    let (kernel, mut visits) = (program.kernel("visit").unwrap(), words(8));
    for waiting in 0..256_u32 {
        run(&kernel, Grid::new([1, 1], [4, 2]), &Args::new().buffer(&visits).value(waiting))
            .unwrap();
        assert_eq!(visits.host_slice().unwrap(), [waiting + 1; 8]);
    }
}

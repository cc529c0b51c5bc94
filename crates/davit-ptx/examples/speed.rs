//! Compares the engine with the same loops in plain serial code, and checks that they agree.
//!
//! Run it with `cargo run --release -p davit-ptx --example speed`. Times are CPU times, except for
//! the speed-up on two cores, which needs an idle machine.

use std::hint::black_box;
use std::time::Instant;

use davit_access::{Access, Context, Event, Sink};
use davit_ptx::{Device, Executor, Launch, Module};

struct TwoCores;

impl Executor for TwoCores {
    fn width(&self) -> usize {
        2
    }

    fn for_each(&self, count: usize, task: &(dyn Fn(usize) + Sync)) {
        std::thread::scope(|scope| (0..count).for_each(|it| drop(scope.spawn(move || task(it)))));
    }
}

struct Discard;

impl Sink for Discard {
    fn accesses(&self, _: &[Access], _: &dyn Context) {}
    fn event(&self, _: Event<'_>) {}
}

fn triad(arrays: &mut [f64]) {
    let (a, inputs) = arrays.split_at_mut(arrays.len() / 3);
    let (b, c) = inputs.split_at(a.len());
    for ((a, b), c) in a.iter_mut().zip(b).zip(c) {
        *a = b + 3.0 * c;
    }
}

fn mandelbrot(arrays: &mut [f64]) {
    let count = arrays.len() / 3;
    for (i, a) in arrays[..count].iter_mut().enumerate() {
        let (cx, cy) = ((i % 256) as f64 / 128.0 - 1.5, (i / 256) as f64 / 512.0 - 1.0);
        let (mut x, mut y, mut steps) = (0.0, 0.0, 0);
        while steps < 256 && x * x + y * y < 4.0 {
            (x, y, steps) = (x * x - y * y + cx, (x + x) * y + cy, steps + 1);
        }
        *a = steps.into();
    }
}

fn cpu_seconds() -> f64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the pointer is that of a `timespec`.
    unsafe { libc::clock_gettime(libc::CLOCK_PROCESS_CPUTIME_ID, &mut time) };
    time.tv_sec as f64 + time.tv_nsec as f64 * 1e-9
}

/// The least CPU time and the least elapsed time of three runs.
fn best(mut work: impl FnMut()) -> (f64, f64) {
    (0..3).fold((f64::MAX, f64::MAX), |(cpu, elapsed), _| {
        let (cpu_start, start) = (cpu_seconds(), Instant::now());
        work();
        (cpu.min(cpu_seconds() - cpu_start), elapsed.min(start.elapsed().as_secs_f64()))
    })
}

fn main() -> anyhow::Result<()> {
    let device = Device::new()?;
    let module = Module::load(&device, vec![include_str!("speed.ptx").into()])?;
    let cases = [("triad", 1 << 22, triad as fn(&mut [f64])), ("mandelbrot", 1 << 18, mandelbrot)];
    for (name, count, serial) in cases {
        let kernel = module.kernel(name)?.expect("speed.ptx has it");
        let mut arrays: Vec<_> = (0..3 * count).map(f64::from).collect();
        let address = device.allocate(size_of_val(&arrays[..]) as u64, 8)?;
        device.write(address, bytemuck::cast_slice(&arrays))?;
        let (native, _) = best(|| serial(black_box(&mut arrays)));

        let arguments = [address, count as u64];
        let plain = Launch::new([1024, 1, 1], [256, 1, 1], bytemuck::cast_slice(&arguments));
        let time = |launch| best(|| drop(kernel.launch(&launch).expect("the kernel is right")));
        let (one_core, one_core_elapsed) = time(plain);
        let (_, two_cores_elapsed) = time(Launch { executor: &TwoCores, ..plain });
        let (checked, _) = time(Launch { is_checked: true, sink: Some(&Discard), ..plain });

        let mut results = vec![0.0; arrays.len()];
        device.read(address, bytemuck::cast_slice_mut(&mut results))?;
        anyhow::ensure!(results == arrays, "{name} gave wrong results");
        println!(
            "{name}: {:.1}x serial code, {:.1}x checked with a sink, {:.2} times as fast on two cores",
            one_core / native,
            checked / native,
            one_core_elapsed / two_cores_elapsed
        );
    }
    Ok(())
}

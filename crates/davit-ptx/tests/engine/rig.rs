//! Builds and runs the kernels of the tests.

use std::process::Command;

use davit_ptx::{Device, Executor, Fault, Kernel, Launch, LaunchError, Module, Report};
use davit_testkit::{run, scratch, tool};

pub const PREAMBLE: &str = ".version 8.0\n.target sm_90\n.address_size 64\n";

/// A kernel in which `%out` is its buffer, `%t` the thread's number in the grid, and `%mine` the
/// address of the 32-bit word of that number.
pub fn entry(name: &str, body: &str) -> String {
    format!(
        ".visible .entry {name}(.param .u64 out) {{
        .reg .pred %p<8>; .reg .b16 %h<8>; .reg .b32 %r<16>, %t; .reg .b64 %d<8>, %out, %mine;
        ld.param.u64 %out, [out];
        mov.u32 %r0, %ctaid.x; mov.u32 %r1, %ntid.x; mov.u32 %t, %tid.x;
        mad.lo.u32 %t, %r0, %r1, %t; mad.wide.u32 %mine, %t, 4, %out;
        {body}
        }}\n"
    )
}

pub fn assert_valid(text: &str) {
    let folder = scratch();
    std::fs::write(folder.path().join("k.ptx"), text).unwrap();
    let mut ptxas = Command::new(tool("cuda/bin/ptxas"));
    run(ptxas.current_dir(&folder).args(["-arch=sm_90", "-O0", "-c", "k.ptx"])).ok();
}

pub struct Threads(pub usize);

impl Executor for Threads {
    fn width(&self) -> usize {
        self.0
    }

    fn for_each(&self, count: usize, task: &(dyn Fn(usize) + Sync)) {
        std::thread::scope(|scope| (0..count).for_each(|it| drop(scope.spawn(move || task(it)))));
    }
}

pub fn shape(blocks: u32, threads: u32) -> Launch<'static> {
    Launch::new([blocks, 1, 1], [threads, 1, 1], &[])
}

pub fn checked(blocks: u32, threads: u32) -> Launch<'static> {
    Launch { is_checked: true, ..shape(blocks, threads) }
}

pub struct Rig {
    pub device: Device,
    pub module: Module,
}

impl Rig {
    pub fn of_text(text: &str) -> Self {
        assert_valid(text);
        let device = Device::new().unwrap();
        Self { module: Module::load(&device, vec![text.into()]).unwrap(), device }
    }

    /// A module with these declarations, and a kernel `k` made by [`entry`].
    pub fn new(declarations: &str, body: &str) -> Self {
        Self::of_text(&format!("{PREAMBLE}{declarations}\n{}", entry("k", body)))
    }

    pub fn kernel(&self, name: &str) -> Kernel {
        self.module.kernel(name).unwrap().unwrap()
    }

    /// Runs `k` on that address.
    pub fn launch(&self, launch: Launch, address: u64) -> Result<Report, LaunchError> {
        self.kernel("k").launch(&Launch { arguments: &address.to_le_bytes(), ..launch })
    }

    /// Runs a kernel on a copy of `data`, and gives what it has made of that.
    pub fn transform<T: bytemuck::Pod>(&self, name: &str, launch: Launch, data: &[T]) -> Vec<T> {
        let (mut data, kernel) = (data.to_vec(), self.kernel(name));
        let address = self.device.allocate(size_of_val(&data[..]) as u64, 1).unwrap();
        self.device.write(address, bytemuck::cast_slice(&data)).unwrap();
        let report = kernel.launch(&Launch { arguments: &address.to_le_bytes(), ..launch });
        assert_eq!(report.unwrap_or_else(|it| panic!("{it}")).findings, []);
        self.device.read(address, bytemuck::cast_slice_mut(&mut data)).unwrap();
        self.device.free(address).unwrap();
        data
    }

    /// What `k` makes of that many zero words.
    pub fn words(&self, launch: Launch, count: usize) -> Vec<u32> {
        self.transform("k", launch, &vec![0; count])
    }

    /// Asserts each thread's word, under several schedules, checked and not.
    pub fn gives(&self, blocks: u32, threads: u32, expected: impl Fn(u32) -> u32) {
        let expected: Vec<_> = (0..blocks * threads).map(expected).collect();
        for seed in 0..4 {
            let launch = Launch { seed, is_checked: seed % 2 == 1, ..shape(blocks, threads) };
            assert_eq!(self.words(launch, expected.len()), expected, "seed {seed}");
        }
    }

    /// The fault of `k` on a buffer of 256 bytes.
    pub fn fault(&self, launch: Launch) -> Fault {
        fault_of(self.launch(launch, self.device.allocate(256, 1).unwrap()))
    }
}

pub fn fault_of(outcome: Result<Report, LaunchError>) -> Fault {
    match outcome {
        Err(LaunchError::Fault(fault)) => *fault,
        other => panic!("expected a fault, got {other:?}"),
    }
}

/// Kernels that each do one instruction on operands `%a`, `%b` and `%c`, giving `%x`. Each name
/// ends in its register's width: `%a16`, `%a32` or `%a64`.
pub struct Instructions(Rig, Vec<String>);

impl Instructions {
    pub fn new(instructions: Vec<String>) -> Self {
        let kernels = instructions.iter().enumerate().map(|(index, instruction)| {
            let bits = ["16", "32"].into_iter().find(|it| instruction.contains(&format!("%x{it}")));
            let loads = ["16", "32", "64"].map(|n| {
                format!(
                    ".reg .b{n} %a{n}, %b{n}, %c{n}, %x{n}; ld.b{n} %a{n}, [%mine];
                    ld.b{n} %b{n}, [%mine+8]; ld.b{n} %c{n}, [%mine+16];"
                )
            });
            let (loads, n) = (loads.concat(), bits.unwrap_or("64"));
            let body = format!("mad.wide.u32 %mine, %t, 32, %out; {loads} {instruction}; st.b{n} [%mine+24], %x{n};");
            entry(&format!("k{index}"), &body)
        });
        Self(Rig::of_text(&(PREAMBLE.to_owned() + &kernels.collect::<String>())), instructions)
    }

    /// Calls `check` with each of the operands and what the instruction makes of them.
    pub fn run(
        &self,
        index: usize,
        operands: &[[u64; 3]],
        check: impl Fn([u64; 3], u64) -> Result<(), u64>,
    ) {
        let rows: Vec<_> = operands.iter().map(|&[a, b, c]| [a, b, c, 0]).collect();
        for [a, b, c, got] in
            self.0.transform(&format!("k{index}"), shape(1, rows.len() as u32), &rows)
        {
            if let Err(wanted) = check([a, b, c], got) {
                panic!("{} of {:x?} gave {got:#x}, not {wanted:#x}", self.1[index], [a, b, c]);
            }
        }
    }
}

/// The same operands on every run.
pub fn samples(strategy: impl proptest::strategy::Strategy<Value = u64>) -> Vec<[u64; 3]> {
    use proptest::strategy::ValueTree;
    let runner = &mut proptest::test_runner::TestRunner::deterministic();
    let mut next = || strategy.new_tree(runner).unwrap().current();
    (0..1000).map(|_| [next(), next(), next()]).collect()
}

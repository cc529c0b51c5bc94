//! Running a recorded launch through the same path as a program's own region.

use std::borrow::Cow;
use std::ffi::CString;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use davit::Device;
use davit_llvm::Dialect;
use davit_llvm::launch::LaunchFlags;
use davit_omp::events::{self, Event, Observer, Want, clock};
use davit_omp::{Entry, EntryKind, Launch, StandaloneKernel};

use crate::description::CONVENTIONS;
use crate::moves::{Moves, Places};
use crate::{BlockKind, Description, Result, memory, placement};

/// A launch that is ready to run on a device, any number of times.
pub struct Replay<'a> {
    description: Description,
    kernel: StandaloneKernel,
    device: Device,
    places: Places,
    /// With their pointers moved.
    inputs: Vec<Cow<'a, [u8]>>,
    parameters: Vec<u64>,
    back: Moves,
}

/// The ticks of the last kernel by its device's own events, which leave the launch's latency out.
static DEVICE_TICKS: AtomicU64 = AtomicU64::new(NOT_TIMED);
const NOT_TIMED: u64 = u64::MAX;

struct Stopwatch;

impl Observer for Stopwatch {
    fn observe(&self, event: &Event<'_>) {
        if let Event::DeviceTimed(kernel) = event {
            DEVICE_TICKS.store(kernel.span.ticks(), Ordering::Relaxed);
        }
    }
}

/// Says why no device here can run the image.
fn check_devices(description: &Description, image: &[u8]) -> Result<()> {
    let mut reason = String::from("no backend knows its image");
    for platform in davit::platforms().iter().filter(|platform| platform.recognizes(image)) {
        reason = format!("there is no {} device", platform.backend().name());
        let devices = platform.devices().inspect_err(|cause| reason = cause.to_string());
        for device in devices.unwrap_or_default() {
            match device.check_image(image) {
                Ok(()) => return Ok(()),
                Err(cause) => reason = cause.to_string(),
            }
        }
    }
    let Description { backend, architecture, .. } = description;
    Err(format!(
        "it is for another kind of device ({backend}, {architecture}) than any here: {reason}"
    ))
}

impl<'a> Replay<'a> {
    /// Loads the image on the device of that number or, by default, of the recorded number if there
    /// is one. No other module may be registered.
    ///
    /// # Safety
    /// The recording is trusted, since its code runs.
    pub unsafe fn load(
        description: Description,
        inputs: &[&'a [u8]],
        image: &'static [u8],
        device: Option<usize>,
    ) -> Result<Self> {
        check_devices(&description, image)?;
        let entry = |kind, symbol: &str, address, bytes| {
            let name = CString::new(symbol).unwrap_or_default().into_boxed_c_str();
            Entry { kind, address, bytes, name: Box::leak(name) }
        };
        let key = image.as_ptr() as usize;
        let callees = description.callees.iter().map(|it| match it.bytes {
            0 => {
                entry(EntryKind::IndirectFunction, &it.symbol, it.host_address, size_of::<usize>())
            }
            _ => entry(EntryKind::VirtualTable, &it.symbol, it.host_address, it.bytes),
        });
        let entries = callees.chain([entry(EntryKind::Kernel, &description.kernel, key, 0)]);
        // SAFETY: the caller's promise; the image and the names are never freed.
        unsafe { davit_omp::register(key, Dialect::UNKNOWN, vec![image], entries.collect()) };
        let recorded = Some(description.device).filter(|&it| it < davit_omp::device_count());
        // SAFETY: the module stays registered.
        let kernel = unsafe { StandaloneKernel::find(key, device.or(recorded).unwrap_or(0)) }?;
        if !kernel.kernel().program().device().capabilities().runs_host_code {
            events::want(Want::DeviceTimes);
            events::subscribe(&Stopwatch);
        }
        Self::new(description, inputs, kernel, true)
    }

    pub(crate) fn new(
        description: Description,
        inputs: &[&'a [u8]],
        kernel: StandaloneKernel,
        keep_addresses: bool,
    ) -> Result<Self> {
        let places = placement::place(&description, kernel.kernel(), keep_addresses)?;
        let recorded = Places::as_recorded(&description);
        let forth = Moves::new(&description, &recorded, &places);
        let inputs = description.blocks.iter().zip(inputs);
        Ok(Self {
            device: kernel.kernel().program().device(),
            kernel,
            inputs: inputs.map(|(block, input)| forth.input(&block.pointers, input)).collect(),
            parameters: description.parameters.iter().map(|&it| forth.carry(it) as u64).collect(),
            back: Moves::new(&description, &places, &recorded),
            places,
            description,
        })
    }

    fn restore(&self) -> std::io::Result<()> {
        let blocks = self.description.blocks.iter().zip(&self.places.blocks);
        for ((block, &address), input) in blocks.zip(&self.inputs) {
            // SAFETY: the block has been placed there. A constant holds its input already.
            unsafe {
                if block.kind != BlockKind::Global
                    || memory::read(self.device, address, block.bytes)? != **input
                {
                    memory::write(self.device, address, input)?;
                }
            }
        }
        Ok(())
    }

    /// Puts the input back and times the kernel. A count of 0 stands for the recorded one.
    pub fn run(&self, teams: u32, threads: u32) -> Result<Duration> {
        self.restore().map_err(|cause| cause.to_string())?;
        let it = &self.description;
        let launch = Launch {
            key: 0,
            convention: CONVENTIONS[it.convention]
                .ok_or("a development snapshot of clang built it")?,
            teams: it.teams,
            threads: it.threads,
            trip_count: it.trip_count,
            shared_bytes: it.shared_bytes,
            flags: LaunchFlags::from_bits_retain(it.flags),
        };
        let began = Instant::now();
        // SAFETY: the parameters are those that the kernel was recorded with.
        unsafe { self.kernel.run(launch, [teams, threads], &self.parameters) }?;
        let waited = began.elapsed();
        Ok(match DEVICE_TICKS.swap(NOT_TIMED, Ordering::Relaxed) {
            NOT_TIMED => waited,
            ticks => clock::duration(ticks),
        })
    }

    /// Reads a block as the last run left it, with pointers as they would have been recorded.
    pub fn read_output(&self, block: usize, output: &mut [u8]) -> Result<()> {
        assert_eq!(output.len(), self.inputs[block].len());
        // SAFETY: the block has been placed there, and has this size.
        let read = unsafe { memory::read_into(self.device, self.places.blocks[block], output) };
        read.map_err(|cause| cause.to_string())?;
        let pointers = &self.description.blocks[block].pointers;
        self.back.output(block, pointers, &self.inputs[block], output);
        Ok(())
    }
}

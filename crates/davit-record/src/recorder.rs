//! The observer that follows device memory and saves the chosen launches.
//!
//! One lock covers its state and all reading of device memory. Memory is freed only after its
//! event, which waits for that lock. The lock is not held while a kernel runs.

use std::cell::Cell;
use std::collections::HashMap;
use std::path::PathBuf;
use std::process::Command;
use std::sync::Once;
use std::{env, fs, io};

use davit_omp::events::{self, Event, Execution, KernelRun, Observer, Phase, Span, Want, clock};
use davit_omp::{ChangeKind, Location};
use davit_process::lock::{self, Mutex};
use davit_process::mpi::Rank;
use davit_process::setting::{
    LIBOMPTARGET_RECORD, LIBOMPTARGET_RECORD_DIR, LIBOMPTARGET_RR_SAVE_OUTPUT,
};
use davit_process::stderr::warn;

use crate::capture::{self, Allocations};
use crate::image::Image;
use crate::writer::OpenLaunch;
use crate::{Block, BlockKind, Launches, llvm, matches};

const FOLDER: &str = "DAVIT_INTERNAL_RECORD_FOLDER";
const PATTERNS: &str = "DAVIT_INTERNAL_RECORD_KERNELS";
const LAUNCHES: &str = "DAVIT_INTERNAL_RECORD_LAUNCHES";
const FAILURE_FLAG: &str = "DAVIT_INTERNAL_RECORD_FAILURE";

/// What `davit record` asks of a program's processes.
pub struct Request {
    /// An absolute path.
    pub folder: PathBuf,
    /// With none, every kernel is meant.
    pub patterns: Vec<String>,
    /// Of each kernel.
    pub launches: Launches,
    /// An empty file, which a process removes if it fails to record. That works on a full disk.
    pub failure_flag: PathBuf,
}

impl Request {
    /// Passes it on through the environment.
    pub fn apply(&self, command: &mut Command) {
        command.env(FOLDER, &self.folder).env(FAILURE_FLAG, &self.failure_flag);
        command.env(PATTERNS, self.patterns.join("\n")).env(LAUNCHES, self.launches.to_string());
    }

    fn inherited() -> Option<Self> {
        Some(Self {
            folder: env::var_os(FOLDER)?.into(),
            patterns: env::var(PATTERNS).ok()?.lines().map(Into::into).collect(),
            launches: env::var(LAUNCHES).ok()?.parse().ok()?,
            failure_flag: env::var_os(FAILURE_FLAG)?.into(),
        })
    }
}

enum Destination {
    Davit(Request),
    /// LLVM 22's files.
    Llvm {
        folder: PathBuf,
        saves_output: bool,
    },
}

#[derive(Default)]
struct State {
    /// `None` once a write has failed.
    destination: Option<Destination>,
    /// By device.
    allocations: HashMap<usize, Allocations>,
    /// Each with its device.
    images: Vec<(usize, Image)>,
    /// By name.
    kernels: HashMap<String, KnownKernel>,
}

struct KnownKernel {
    is_wanted: bool,
    launches: u64,
}

enum OpenFile {
    Davit(OpenLaunch),
    Llvm(Box<llvm::OpenLaunch>),
}

/// A launch whose input has been saved. It is kept in its construct's notes while the kernel runs.
struct Unfinished {
    file: OpenFile,
    /// Its blocks that another thread could free meanwhile.
    freeable: Vec<Block>,
}

/// `None` until recording starts.
static STATE: Mutex<Option<State>> = Mutex::new(lock::Rank::Recorder, None);

/// Starts recording if the environment asks for it.
pub fn start() {
    if let Some(request) = Request::inherited() {
        subscribe(Destination::Davit(request));
    } else if LIBOMPTARGET_RECORD.get_or_default() {
        start_for_llvm(LIBOMPTARGET_RR_SAVE_OUTPUT.get_or_default());
    }
}

/// Starts recording in LLVM 22's format, unless recording has started.
pub fn start_for_llvm(saves_output: bool) {
    let folder = LIBOMPTARGET_RECORD_DIR.get().and_then(|it| std::path::absolute(it).ok());
    let mut folder = folder.unwrap_or_else(|| env::current_dir().unwrap_or_default());
    folder.extend(Rank::current().map(Rank::folder_name));
    subscribe(Destination::Llvm { folder, saves_output });
}

fn subscribe(destination: Destination) {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        davit_process::fork::hold(lock::Rank::Recorder, || STATE.lock());
        *STATE.lock() = Some(State { destination: Some(destination), ..State::default() });
        events::want(Want::Times);
        events::want(Want::CopiesBeforeKernel);
        events::subscribe(&Recorder);
    });
}

/// The `file:line` of a region; empty if it is not known.
fn source(Execution { construct, items, .. }: &Execution<'_>, kernel: &str) -> String {
    let location = Location::of_construct(construct.site, kernel, items.iter().map(|it| it.name));
    let location = location.filter(|at| !at.file.is_empty());
    location.map(|at| format!("{}:{}", at.file, at.line)).unwrap_or_default()
}

impl State {
    /// Saves the input of a launch, if it is one that was asked for.
    fn begin(&mut self, run: &KernelRun<'_>) -> io::Result<Option<Unfinished>> {
        let (kernel, first) = (run.kernel.name(), Launches::first());
        let Some(destination) = &self.destination else { return Ok(None) };
        let (patterns, launches) = match destination {
            Destination::Davit(request) => (&request.patterns[..], &request.launches),
            Destination::Llvm { .. } => (&[][..], &first),
        };
        let known = self.kernels.entry(kernel.into()).or_insert_with(|| {
            let source = source(run.execution, kernel);
            let is_named = patterns.iter().any(|it| matches(it, kernel, &source));
            KnownKernel { is_wanted: patterns.is_empty() || is_named, launches: 0 }
        });
        known.launches += 1;
        if !known.is_wanted || !launches.contains(known.launches) {
            return Ok(None);
        }
        let image = self.images.iter().find(|(_, it)| it.program == *run.kernel.program());
        let (_, image) =
            image.ok_or_else(|| io::Error::other("its image was loaded before recording began"))?;
        let allocations = self.allocations.entry(run.execution.device).or_default();
        // SAFETY: the kernel has not started, and this lock keeps the allocations from being freed.
        unsafe {
            let mut description = capture::describe(run, image, allocations)?;
            description.source = source(run.execution, kernel);
            description.occurrence = known.launches;
            let freeable = description.blocks.iter().filter(|block| allocations.has(block));
            let freeable =
                freeable.map(|it| Block { pointers: Vec::new(), ..it.clone() }).collect();
            let file = match destination {
                Destination::Davit(Request { folder, .. }) => {
                    Some(OpenFile::Davit(OpenLaunch::begin(folder, image, description)?))
                }
                Destination::Llvm { folder, saves_output } => {
                    let open = llvm::OpenLaunch::begin(folder, image, description)?;
                    open.filter(|_| *saves_output).map(Box::new).map(OpenFile::Llvm)
                }
            };
            Ok(file.map(|file| Unfinished { file, freeable }))
        }
    }

    /// Saves the output of a launch whose kernel has finished.
    fn finish(&mut self, launch: Unfinished, device: usize, kernel_time: Span) -> io::Result<()> {
        let allocations = self.allocations.entry(device).or_default();
        let freed: Vec<_> = launch.freeable.iter().filter(|it| !allocations.has(it)).collect();
        let is_live = |block: &Block| {
            block.kind == BlockKind::Global || freed.iter().all(|it| it.address != block.address)
        };
        // SAFETY: `is_live` refuses the blocks that have been freed, and this lock keeps the rest.
        unsafe {
            match launch.file {
                OpenFile::Davit(open) => open.finish(clock::duration(kernel_time.ticks()), is_live),
                OpenFile::Llvm(open) => open.finish(is_live),
            }
        }
    }

    fn give_up(&mut self, kernel: &str, cause: &io::Error) {
        let kernel = kernel.escape_debug();
        warn(&format!(
            "cannot record {kernel}: {cause}; earlier launches are whole, and no more are saved"
        ));
        if let Some(Destination::Davit(request)) = self.destination.take() {
            let _ = fs::remove_file(request.failure_flag);
        }
    }

    fn kernel(&mut self, phase: Phase, run: &KernelRun<'_>, time: Span) {
        let unfinished = run.execution.notes.get::<Cell<Option<Unfinished>>>();
        let outcome = match phase {
            Phase::Begin => self.begin(run).map(|begun| unfinished.set(begun)),
            Phase::End => {
                unfinished.take().map_or(Ok(()), |it| self.finish(it, run.execution.device, time))
            }
        };
        outcome.unwrap_or_else(|cause| self.give_up(run.kernel.name(), &cause));
    }

    /// Keeps the lists of images and of live allocations. The mapping table could not stand in for
    /// the second: it forgets the items beside a mapping's own, which may hold its only name.
    fn follow(&mut self, event: &Event<'_>) {
        let all = &mut self.allocations;
        match *event {
            Event::ImageLoaded { device, module, image, program, variables, entries, .. } => {
                self.images.push((device, Image::new(module, program, image, variables, entries)));
                variables.iter().for_each(|it| all.entry(device).or_default().add_mapping(it, &[]));
            }
            Event::Mapped { phase, execution, items, changes, .. } => {
                let allocations = all.entry(execution.device).or_default();
                for change in changes {
                    match (phase, change.kind) {
                        (Phase::Begin, ChangeKind::Created) => {
                            allocations.add_mapping(&change.mapping, &items[..change.item])
                        }
                        (Phase::End, ChangeKind::Removed) => {
                            allocations.remove(change.mapping.device)
                        }
                        _ => {}
                    }
                }
            }
            Event::Allocated(_, events::Place { device: Some(device), address }, bytes) => {
                all.entry(device).or_default().add(address, bytes);
            }
            Event::Free(Phase::Begin, _, events::Place { device: Some(device), address }, _) => {
                all.entry(device).or_default().remove(address);
            }
            Event::Associated(device, it) => all.entry(device).or_default().associate(it),
            Event::Disassociated(device, it) => all.entry(device).or_default().disassociate(it),
            _ => {}
        }
    }

    /// They are dropped after the lock is released, since that runs their destructors.
    fn unload(&mut self, device: usize, module: u64) -> Vec<(usize, Image)> {
        let gone: Vec<_> =
            self.images.extract_if(.., |(on, it)| (*on, it.module) == (device, module)).collect();
        let allocations = self.allocations.entry(device).or_default();
        gone.iter().flat_map(|(_, it)| &it.declared).for_each(|it| allocations.remove(it.address));
        gone
    }
}

struct Recorder;

impl Observer for Recorder {
    fn observe(&self, event: &Event<'_>) {
        match *event {
            Event::Copies(..) | Event::Construct { .. } => {}
            Event::Kernel(phase, operation, run) => {
                STATE.lock().iter_mut().for_each(|state| state.kernel(phase, run, operation.span));
            }
            Event::ImageUnloaded { device, module } => {
                let gone = STATE.lock().as_mut().map(|state| state.unload(device, module));
                drop(gone);
            }
            _ => STATE.lock().iter_mut().for_each(|state| state.follow(event)),
        }
    }
}

//! The observer that follows device memory and saves the chosen launches.
//!
//! One lock covers its state and all reading of device memory. Memory is freed only after its
//! event, which waits for that lock. The lock is not held while a kernel runs.

use std::cell::RefCell;
use std::collections::HashMap;
use std::path::PathBuf;
use std::process::Command;
use std::sync::{Mutex, MutexGuard, Once, PoisonError};
use std::time::Instant;
use std::{env, fs, io};

use davit_omp::events::{self, Event, KernelRun, Observer, Phase};
use davit_omp::rank::Rank;
use davit_omp::setting::{SWITCH, Unreadable};
use davit_omp::stderr::warn;
use davit_omp::{ChangeKind, ConstructKind, Item, Location, Site};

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
    /// LLVM 22's files, with or without the output.
    Llvm(PathBuf, bool),
}

#[derive(Default)]
struct State {
    /// `None` once a write has failed.
    destination: Option<Destination>,
    allocations: HashMap<usize, Allocations>,
    images: Vec<(usize, Image)>,
    /// By name: whether the kernel is wanted, and its launches so far.
    kernels: HashMap<String, (bool, u64)>,
}

enum Pending {
    Davit(OpenLaunch),
    Llvm(Box<llvm::OpenLaunch>),
}

#[derive(Default)]
struct Thread {
    /// The region that is about to launch.
    site: Option<Site>,
    items: Vec<Item>,
    /// One for each kernel that is running on this thread. The blocks are those of the table.
    running: Vec<Option<(Pending, Vec<Block>, Instant)>>,
    held_across_fork: Option<MutexGuard<'static, Option<State>>>,
}

static STATE: Mutex<Option<State>> = Mutex::new(None);

thread_local! {
    // Never dropped, so that a program's destructors can be recorded.
    static THREAD: &'static RefCell<Thread> = Box::leak(Box::default());
}

fn lock() -> MutexGuard<'static, Option<State>> {
    STATE.lock().unwrap_or_else(PoisonError::into_inner)
}

fn is_set(name: &str) -> bool {
    let ignore = |it: &Unreadable| warn(&format!("{it}, so it is ignored; {}", it.help()));
    matches!(SWITCH.read(name).inspect_err(ignore), Ok(Some(true)))
}

/// Starts recording if the environment asks for it.
pub fn start() {
    if let Some(request) = Request::inherited() {
        subscribe(Destination::Davit(request));
    } else if is_set("LIBOMPTARGET_RECORD") {
        start_for_llvm(is_set("LIBOMPTARGET_RR_SAVE_OUTPUT"));
    }
}

/// Starts recording in LLVM 22's format, unless recording has started.
pub fn start_for_llvm(saves_output: bool) {
    let folder = env::var_os("LIBOMPTARGET_RECORD_DIR").and_then(|it| std::path::absolute(it).ok());
    let mut folder = folder.unwrap_or_else(|| env::current_dir().unwrap_or_default());
    folder.extend(Rank::current().map(Rank::folder_name));
    subscribe(Destination::Llvm(folder, saves_output));
}

fn subscribe(destination: Destination) {
    extern "C" fn before_fork() {
        THREAD.with(|thread| thread.borrow_mut().held_across_fork = Some(lock()));
    }
    extern "C" fn after_fork() {
        THREAD.with(|thread| thread.borrow_mut().held_across_fork = None);
    }
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        *lock() = Some(State { destination: Some(destination), ..State::default() });
        // SAFETY: the handlers are plain functions of a library that is never unloaded.
        unsafe { libc::pthread_atfork(Some(before_fork), Some(after_fork), Some(after_fork)) };
        events::subscribe(&Recorder);
    });
}

impl Thread {
    fn source(&self, kernel: &str) -> String {
        let location = Location::of_construct(
            self.site.unwrap_or(Site::NONE),
            kernel,
            self.items.iter().map(|item| item.name),
        );
        let location = location.filter(|at| !at.file.is_empty());
        location.map(|at| format!("{}:{}", at.file, at.line)).unwrap_or_default()
    }
}

impl State {
    fn begin(
        &mut self,
        run: &KernelRun<'_>,
        thread: &Thread,
    ) -> io::Result<Option<(Pending, Vec<Block>, Instant)>> {
        let (kernel, first) = (run.kernel.name(), Launches::first());
        let Some(destination) = &self.destination else { return Ok(None) };
        let (patterns, launches) = match destination {
            Destination::Davit(request) => (&request.patterns[..], &request.launches),
            Destination::Llvm(..) => (&[][..], &first),
        };
        let (is_wanted, count) = self.kernels.entry(kernel.into()).or_insert_with(|| {
            let source = thread.source(kernel);
            (patterns.is_empty() || patterns.iter().any(|it| matches(it, kernel, &source)), 0)
        });
        *count += 1;
        if !*is_wanted || !launches.contains(*count) {
            return Ok(None);
        }
        let image = self.images.iter().find(|(_, it)| it.program == *run.kernel.program());
        let (_, image) =
            image.ok_or_else(|| io::Error::other("its image was loaded before recording began"))?;
        let allocations = self.allocations.entry(run.device).or_default();
        // SAFETY: the items are this region's, and the lock keeps the allocations alive.
        unsafe {
            let mut description = capture::describe(run, &thread.items, image, allocations)?;
            (description.source, description.occurrence) = (thread.source(kernel), *count);
            let shared = description.blocks.iter().filter(|block| allocations.has(block));
            let shared = shared.map(|it| Block { pointers: Vec::new(), ..it.clone() }).collect();
            let pending = match destination {
                Destination::Davit(Request { folder, .. }) => {
                    Some(Pending::Davit(OpenLaunch::begin(folder, image, description)?))
                }
                Destination::Llvm(folder, saves_output) => {
                    let open = llvm::OpenLaunch::begin(folder, image, description)?;
                    open.filter(|_| *saves_output).map(Box::new).map(Pending::Llvm)
                }
            };
            Ok(pending.map(|pending| (pending, shared, Instant::now())))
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

    fn kernel(&mut self, phase: Phase, run: &KernelRun<'_>, now: Instant, thread: &mut Thread) {
        let outcome = if phase == Phase::Begin {
            let begun = self.begin(run, thread);
            thread.running.push(None);
            begun.map(|begun| *thread.running.last_mut().expect("it was just pushed") = begun)
        } else if let Some((pending, shared, began)) = thread.running.pop().flatten() {
            let allocations = self.allocations.entry(run.device).or_default();
            let freed: Vec<_> = shared.iter().filter(|block| !allocations.has(block)).collect();
            let is_live = |block: &Block| {
                block.kind == BlockKind::Global
                    || freed.iter().all(|it| it.address != block.address)
            };
            // SAFETY: only the table's blocks can have been freed, and the lock keeps the rest.
            unsafe {
                match pending {
                    Pending::Davit(open) => open.finish(now - began, is_live),
                    Pending::Llvm(open) => open.finish(is_live),
                }
            }
        } else {
            Ok(())
        };
        outcome.unwrap_or_else(|cause| self.give_up(run.kernel.name(), &cause));
    }

    fn follow(&mut self, event: &Event<'_>) {
        let all = &mut self.allocations;
        match *event {
            Event::ImageLoaded { device, module, image, program, variables, entries, .. } => {
                self.images.push((device, Image::new(module, program, image, variables, entries)));
                variables.iter().for_each(|it| all.entry(device).or_default().add_mapping(it, &[]));
            }
            Event::Mapped { phase, device, items, changes, .. } => {
                let allocations = all.entry(device).or_default();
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
            Event::Allocated(events::Place { device: Some(device), address }, bytes) => {
                all.entry(device).or_default().add(address, bytes);
            }
            Event::Freeing(events::Place { device: Some(device), address }, _) => {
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
            Event::Copy(..) => {}
            Event::Construct { phase, construct, items, .. } => {
                if phase == Phase::Begin && construct.kind == ConstructKind::Region {
                    let mut thread = THREAD.with(|thread| thread.borrow_mut());
                    thread.site = Some(construct.site);
                    items.clone_into(&mut thread.items);
                }
            }
            Event::Kernel(phase, run) => {
                let (now, mut thread) = (Instant::now(), THREAD.with(|it| it.borrow_mut()));
                lock().iter_mut().for_each(|state| state.kernel(phase, run, now, &mut thread));
            }
            Event::ImageUnloaded { device, module } => {
                let gone = lock().as_mut().map(|state| state.unload(device, module));
                drop(gone);
            }
            _ => lock().iter_mut().for_each(|state| state.follow(event)),
        }
    }
}

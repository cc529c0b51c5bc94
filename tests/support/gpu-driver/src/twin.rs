//! The CPU build of a GPU image. Each module loads a copy, whose variables are the module's.
//!
//! It is the image that shares the most names with the GPU's, among the files in `TEST_GPU_TWINS`
//! and the x86-64 OpenMP images in the program and its libraries.

use std::collections::{BTreeMap, HashSet};
use std::ffi::{CStr, OsStr};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::{LazyLock, Mutex};

use davit_hal::{Arguments, Command, Device, Grid, Launch, Program, Symbol};
use object::elf::FileHeader64;
use object::read::elf::{FileHeader, SectionHeader};
use object::{LittleEndian as LE, Object, ObjectSection, ObjectSymbol, ReadCache};

use crate::image::{Elf, Image, number};
use crate::machine::{LAUNCH_FAILED, Status};

/// The kernels that run an image's constructors and its destructors, on both vendors' GPUs.
pub const HANDLER_KERNELS: [[&str; 2]; 2] =
    [["nvptx$device$init", "amdgcn.device.init"], ["nvptx$device$fini", "amdgcn.device.fini"]];
/// The dynamic tags of the sizes of the two arrays of handlers.
const ARRAY_SIZE_TAGS: [usize; 2] = [27, 28];

static CPU: LazyLock<Box<dyn Device>> = LazyLock::new(davit_hal::cpu_device);

pub struct Twin {
    program: Box<dyn Program>,
    /// The address and the length of each array of handlers that the loader was kept from running.
    deferred: [(usize, usize); 2],
}

fn loaded_files() -> Vec<PathBuf> {
    unsafe extern "C" fn add(
        object: *mut libc::dl_phdr_info,
        _: usize,
        files: *mut libc::c_void,
    ) -> i32 {
        // SAFETY: the loader passes a record with a name, and our own argument.
        let (name, files) =
            unsafe { (CStr::from_ptr((*object).dlpi_name), &mut *files.cast::<Vec<PathBuf>>()) };
        files.push(OsStr::from_bytes(name.to_bytes()).into());
        0
    }
    let mut files = vec![PathBuf::from("/proc/thread-self/exe")];
    // SAFETY: the callback takes this very argument.
    unsafe { libc::dl_iterate_phdr(Some(add), (&raw mut files).cast()) };
    files
}

/// The payloads of the offload containers in a file.
fn embedded_images(path: &Path) -> Option<Vec<Vec<u8>>> {
    let file = ReadCache::new(std::fs::File::open(path).ok()?);
    let sections = FileHeader64::<LE>::parse(&file).ok()?.sections(LE, &file).ok()?;
    let mut rest = sections.section_by_name(LE, b".llvm.offloading")?.1.data(LE, &file).ok()?;
    let mut images = Vec::new();
    while let Some(at) = rest.windows(4).position(|bytes| bytes == b"\x10\xff\x10\xad") {
        let container = &rest[at..];
        let entry = number(container, 16, 8);
        images.push(
            container[number(container, entry + 24, 8)..][..number(container, entry + 32, 8)]
                .to_vec(),
        );
        rest = &container[number(container, 8, 8)..];
    }
    Some(images)
}

fn find(image: &Image) -> Option<Vec<u8>> {
    static EMBEDDED: Mutex<BTreeMap<PathBuf, Vec<Vec<u8>>>> = Mutex::new(BTreeMap::new());
    let embedded = |path| {
        let mut known = EMBEDDED.lock().expect("no panic");
        known
            .entry(path)
            .or_insert_with_key(|path| embedded_images(path).unwrap_or_default())
            .clone()
    };
    let listed = crate::settings::text("TWINS").unwrap_or_default();
    let listed = std::env::split_paths(&listed).filter_map(|path| std::fs::read(path).ok());
    let candidates = listed.chain(loaded_files().into_iter().flat_map(embedded));
    let functions = image.functions.iter().map(|(name, _)| &**name);
    let names: HashSet<_> = functions.chain(image.variables.iter().map(|v| &*v.name)).collect();
    let scored = candidates.filter_map(|bytes| {
        let elf = Elf::parse(&*bytes)
            .ok()
            .filter(|e| e.architecture() == object::Architecture::X86_64)?;
        let defined = elf.dynamic_symbols().filter(|symbol| !symbol.is_undefined());
        let shared: Vec<_> =
            defined.filter_map(|s| s.name().ok().filter(|name| names.contains(name))).collect();
        let kernels = shared.iter().filter(|name| image.kernels.contains_key(**name)).count();
        (!shared.is_empty()).then_some((kernels, shared.len())).map(|score| (score, bytes.clone()))
    });
    scored.max_by_key(|(score, _)| *score).map(|(_, bytes)| bytes)
}

impl Twin {
    /// Constructors and destructors for which the GPU's image has a kernel wait for that kernel.
    pub fn load(image: &Image) -> Option<Self> {
        let original = find(image)?;
        let (elf, mut bytes) = (Elf::parse(&*original).ok()?, original.clone());
        let (table, size) = elf.section_by_name(".dynamic")?.file_range()?;
        let mut deferred = [(0, 0); 2];
        for (stage, section) in [".init_array", ".fini_array"].into_iter().enumerate() {
            let has_kernel =
                HANDLER_KERNELS[stage].iter().any(|name| image.kernels.contains_key(*name));
            let Some(array) = elf.section_by_name(section).filter(|_| has_kernel) else { continue };
            deferred[stage] = (array.address() as usize, array.size() as usize / 8);
            let mut entries = bytes[table as usize..][..size as usize].chunks_exact_mut(16);
            entries.find(|entry| number(entry, 0, 8) == ARRAY_SIZE_TAGS[stage])?[8..].fill(0);
        }
        // SAFETY: the twin is the test's own code.
        let program =
            unsafe { CPU.load(&bytes) }.unwrap_or_else(|cause| violation!("a twin: {cause}"));
        let bias = elf.dynamic_symbols().find_map(|symbol| {
            Some(program.symbol(symbol.name().ok()?).ok()??.address - symbol.address() as usize)
        })?;
        Some(Self { program, deferred: deferred.map(|(address, count)| (address + bias, count)) })
    }

    pub fn symbol(&self, name: &str) -> Option<Symbol> {
        self.program.symbol(name).ok().flatten()
    }

    /// Runs the constructors (stage 0) or the destructors (stage 1).
    pub fn run_handlers(&self, stage: usize) {
        let (address, count) = self.deferred[stage];
        for index in 0..count {
            let index = if stage == 0 { index } else { count - 1 - index };
            // SAFETY: the array is loaded and relocated, and holds such functions.
            unsafe { (*(address as *const extern "C" fn()).add(index))() };
        }
    }

    /// Whether the kernel runs once for each work-item, rather than once like an OpenMP region.
    pub fn takes_grid(&self, kernel: &str) -> bool {
        self.symbol(&format!("__davit_argument_bytes_{kernel}")).is_some()
    }

    pub fn run(&self, name: &str, grid: &Grid, arguments: Arguments<'_>) -> Status {
        let Ok(Some(kernel)) = self.program.kernel(name) else {
            violation!("`{name}` has no twin")
        };
        // SAFETY: the driver's caller answers for the arguments, and a crash becomes a fault.
        let outcome =
            unsafe { CPU.execute(&Command::Launch(Launch { kernel: &*kernel, grid, arguments })) };
        outcome.map_err(|_| LAUNCH_FAILED)
    }
}

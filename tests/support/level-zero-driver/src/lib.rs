//! The drivers that run SPIR-V in tests: Intel's OpenCL, PoCL, and a Level Zero driver of our own.
//!
//! That one, in `driver/`, is loaded by the real loader and runs kernels on Intel's OpenCL. It is
//! C++ so that it takes every layout from the vendor's header rather than from our bindings.
//! A loader reads its settings once, so each driver is used from a process of its own.

use std::ffi::{CStr, CString, c_char};
use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use davit_testkit::{Finished, limited, llvm, repository, run, tool};

/// Set in the process that [`Driver::test`] starts.
const CHILD: &str = "DAVIT_TEST_DRIVER";

/// A way to get one SPIR-V device.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Driver {
    /// Intel's OpenCL CPU driver.
    Intel,
    /// PoCL's CPU driver.
    Pocl,
    /// The test driver, under conda-forge's loader with its validation layer and leak checker.
    LevelZero,
    /// The same, with the test driver at version 1.4: it has no in-order lists.
    OldLevelZeroDriver,
    /// The test driver under Debian's loader, which lacks every optional entry point.
    OldLevelZeroLoader,
}

impl Driver {
    /// One of each implementation.
    pub const ALL: [Self; 3] = [Self::Intel, Self::Pocl, Self::LevelZero];

    /// Whether this is a process that [`test`](Self::test) started.
    pub fn is_running() -> bool {
        std::env::var_os(CHILD).is_some()
    }

    /// Makes this the only SPIR-V driver that the command sees. Its libraries are put after those
    /// that the command has already.
    pub fn configure(self, command: &mut Command) -> &mut Command {
        let cache = build_folder().join("cache");
        command.env("DAVIT_CACHE_DIR", &cache).env("POCL_CACHE_DIR", cache.join("pocl"));
        // PoCL would compile a kernel again for each size of group.
        command.env("POCL_WORK_GROUP_SPECIALIZATION", "0");
        let folder = match self {
            Self::Intel => "intel",
            Self::Pocl => "pocl",
            _ => "ze",
        };
        if folder == "ze" {
            command.env("ZE_ENABLE_ALT_DRIVERS", library()).env("OCL_ICD_VENDORS", tool("ze/lib"));
            for check in ["ZE_ENABLE_VALIDATION_LAYER", "ZE_ENABLE_PARAMETER_VALIDATION"] {
                command.env(check, "1");
            }
            command.env("ZEL_ENABLE_BASIC_LEAK_CHECKER", "1");
        } else {
            command.env("OCL_ICD_VENDORS", tool(folder).join("etc/OpenCL/vendors"));
            command.env("ZE_ENABLE_ALT_DRIVERS", "/dev/null");
        }
        if self == Self::OldLevelZeroDriver {
            command.env("ZE_TEST_DRIVER_MINOR_VERSION", "4");
        }
        let is_path = |(name, value)| (name == "LD_LIBRARY_PATH").then_some(value)?;
        let earlier =
            command.get_envs().find_map(is_path).into_iter().flat_map(std::env::split_paths);
        // Debian's loader is on the system's path, but Intel's driver needs its own libstdc++.
        let own = tool(if self == Self::OldLevelZeroLoader { "intel" } else { folder }).join("lib");
        let path = std::env::join_paths(earlier.chain([own])).expect("no colon");
        command.env("LD_LIBRARY_PATH", path)
    }

    /// Runs the body in a new process that has this driver, by starting the current test again.
    /// Asserts that it passes, and that it breaks no rule and leaks nothing.
    #[track_caller]
    pub fn test(self, body: impl FnOnce()) {
        self.test_with(|_| {}, body);
    }

    /// Like [`test`](Self::test), with more settings.
    #[track_caller]
    pub fn test_with(self, adjust: impl FnOnce(&mut Command), body: impl FnOnce()) {
        if let Ok(chosen) = std::env::var(CHILD) {
            if chosen == format!("{self:?}") {
                body();
            }
            return;
        }
        let mut command = limited(std::env::current_exe().expect("the test has a path"));
        let thread = std::thread::current();
        command.args(["--exact", "--nocapture", thread.name().expect("the test has a name")]);
        adjust(self.configure(&mut command).env(CHILD, format!("{self:?}")));
        let finished = assert_clean(run(&mut command).ok());
        assert!(finished.stdout.contains("1 passed"), "{finished:?}");
    }
}

/// Asserts that neither the loader's layers nor the test driver complained.
#[track_caller]
pub fn assert_clean(finished: Finished) -> Finished {
    let said = format!("{}{}", finished.stdout, finished.stderr);
    assert!(!said.contains("VIOLATION") && !said.contains("LEAK"), "{said}");
    finished
}

/// Makes the `nth` next call of a function fail in the test driver, or of any function for `*`.
/// Gives whether the failure that was injected before is still to come.
pub fn inject(function: &str, nth: u32, result: u32) -> bool {
    let function = CString::new(function).expect("no NUL");
    // SAFETY: the driver defines the function with this type.
    let inject: extern "C" fn(*const c_char, u32, u32) -> bool =
        unsafe { std::mem::transmute(find(c"zeTestInject")) };
    inject(function.as_ptr(), nth, result)
}

/// How many launches have ended without a wait that would make Intel's driver write what they printed.
pub fn unflushed_launches() -> u32 {
    // SAFETY: the driver defines the function with this type.
    let count: extern "C" fn() -> u32 =
        unsafe { std::mem::transmute(find(c"zeTestUnflushedLaunches")) };
    count()
}

/// A function of the test driver, which stays loaded.
fn find(name: &CStr) -> *mut libc::c_void {
    let path = CString::new(library().as_os_str().as_bytes()).expect("no NUL");
    // SAFETY: both are C strings, and the library is the test driver.
    let found = unsafe { libc::dlsym(libc::dlopen(path.as_ptr(), libc::RTLD_NOW), name.as_ptr()) };
    assert!(!found.is_null());
    found
}

/// Beside cargo's own output, so that it lasts between runs.
fn build_folder() -> PathBuf {
    let program = std::env::current_exe().expect("the test has a path");
    let folder = program.ancestors().nth(2).expect("a build folder").join("spirv-tests");
    fs::create_dir_all(&folder).expect("a writable build folder");
    folder
}

/// The test driver, built on first use.
pub fn library() -> PathBuf {
    if let Some(built) = std::env::var_os(CHILD).and(std::env::var_os("ZE_ENABLE_ALT_DRIVERS")) {
        return built.into();
    }
    let sources = repository("tests/support/level-zero-driver/driver");
    let mut content = DefaultHasher::new();
    for name in ["state.h", "driver.cpp", "device.cpp", "lists.cpp", "modules.cpp"] {
        fs::read(sources.join(name)).expect("the source exists").hash(&mut content);
    }
    let library = build_folder().join(format!("libze_test_{:016x}.so", content.finish()));
    let turn = File::create(library.with_extension("lock")).expect("a writable build folder");
    turn.lock().expect("a lock");
    if !library.exists() {
        let (opencl, staging) = (tool("intel/lib/intel-ocl-cpu"), library.with_extension("new"));
        let mut compiler = Command::new(llvm("bin/clang++"));
        compiler.args([
            "-std=c++17",
            "-O1",
            "-shared",
            "-fPIC",
            "-Wall",
            "-Werror",
            "-Wl,-z,nodelete",
        ]);
        compiler.arg(sources.join("driver.cpp")).arg("-I").arg(tool("intel/include"));
        compiler.arg(opencl.join("libintelocl.so")).args(["-Wl,-Bsymbolic", "-rpath"]).arg(opencl);
        run(compiler.arg("-o").arg(&staging)).ok();
        fs::rename(staging, &library).expect("a writable build folder");
    }
    library
}

/// Compiles OpenCL C, or C over `davit/device.h`, to SPIR-V.
pub fn spirv(source: &Path, flags: &[&str]) -> Vec<u8> {
    let folder = davit_testkit::scratch();
    let mut compiler = Command::new(llvm("bin/clang"));
    compiler.args(["--target=spirv64", "-O2", "-c", "-I"]).arg(repository("include")).args(flags);
    let is_opencl = source.extension().is_some_and(|extension| extension == "cl");
    compiler.arg(if is_opencl { "-cl-std=CL3.0" } else { "-ffreestanding" }).arg(source);
    davit_testkit::build(compiler.arg("-o").arg(folder.path().join("image")));
    fs::read(folder.path().join("image")).expect("the compiler wrote it")
}

/// Gives the command Intel's OpenCL, less what `lesser_opencl.c` takes away. That is built in `folder`.
pub fn lesser_opencl<'a>(command: &'a mut Command, lack: &str, folder: &Path) -> &'a mut Command {
    let driver = tool("intel/lib/intel-ocl-cpu");
    let mut cc = davit_testkit::compiler(&repository("tests/spirv/lesser_opencl.c"));
    cc.args(["-shared", "-I"]).arg(tool("intel/include"));
    cc.arg(driver.join("libintelocl.so")).arg("-rpath").arg(driver);
    run(cc.arg("-o").arg(folder.join("libOpenCL.so.1"))).ok();
    Driver::Intel.configure(command.env("LACK", lack).env("LD_LIBRARY_PATH", folder))
}

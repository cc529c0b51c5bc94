//! Builds real GPU images and fat binaries, and runs programs on the test driver.

mod build;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

pub use build::{fat_binary, kernel_image, nvidia_program, twin, vendors_of};
pub use davit_test_gpu::VIOLATION;
use davit_testkit::{Finished, limited, run, tool};

/// Whose driver is pretended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Vendor {
    /// Two sm_80 devices behind libcuda.
    Cuda,
    /// Two gfx90a devices behind libamdhip64.
    Hip,
}

/// Both.
pub const VENDORS: [Vendor; 2] = [Vendor::Cuda, Vendor::Hip];

/// Tells a test that it is the child that `in_child` started, and for which vendor.
const CHILD: &str = "TEST_GPU_CHILD";

/// A folder of links to the test driver under the vendors' names. Cargo builds the driver beside
/// the test, since this crate depends on it.
fn libraries() -> &'static Path {
    static FOLDER: OnceLock<PathBuf> = OnceLock::new();
    FOLDER.get_or_init(|| {
        let driver =
            std::env::current_exe().expect("a path").with_file_name("libdavit_test_gpu.so");
        assert!(driver.exists(), "{} was not built", driver.display());
        let folder = driver.with_file_name("test-gpu");
        std::fs::create_dir_all(&folder).expect("a writable folder");
        for name in ["libcuda.so", "libcuda.so.1", "libamdhip64.so"] {
            // Another test may have made it.
            let _ = std::os::unix::fs::symlink("../libdavit_test_gpu.so", folder.join(name));
        }
        folder
    })
}

impl Vendor {
    /// The variable that chooses among its devices.
    pub fn visible_devices(self) -> &'static str {
        ["CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES"][self as usize]
    }

    /// Makes a command find the test driver with this vendor's devices only, and then `folders`.
    pub fn attach<'a>(self, command: &'a mut Command, folders: &[&Path]) -> &'a mut Command {
        let path = std::env::join_paths(
            [libraries()].iter().chain(folders).filter(|folder| !folder.as_os_str().is_empty()),
        )
        .expect("plain paths");
        command
            .envs(VENDORS.map(|vendor| (vendor.visible_devices(), "")))
            .env_remove(self.visible_devices())
            .env("LD_LIBRARY_PATH", path)
            .env("TEST_GPU_PTXAS", tool("cuda/bin/ptxas"))
            .env("TEST_GPU_TRACE", "summary")
    }

    /// The vendor, if this process is a child that runs the current test on the test driver.
    pub fn of_child() -> Option<Self> {
        let name = std::env::var(CHILD).ok()?;
        VENDORS.into_iter().find(|vendor| format!("{vendor:?}") == name)
    }

    /// A command that runs the current test again, as a child on the test driver.
    pub fn child(self) -> Command {
        let mut command = limited(std::env::current_exe().expect("a path"));
        command
            .arg(std::thread::current().name().expect("a test's thread"))
            .args(["--exact", "--nocapture"]);
        self.attach(&mut command, &[]).env(CHILD, format!("{self:?}"));
        command
    }
}

/// Runs `body` in a child for each vendor, whose command `set_up` may change.
pub fn in_children(
    mut set_up: impl FnMut(Vendor, &mut Command),
    body: impl FnOnce(Vendor),
) -> Vec<Finished> {
    if let Some(vendor) = Vendor::of_child() {
        body(vendor);
        return Vec::new();
    }
    let run_child = |vendor: Vendor| {
        let mut command = vendor.child();
        set_up(vendor, &mut command);
        let finished = run(&mut command).ok();
        assert!(finished.stdout.contains("1 passed"), "the child ran no test: {finished:?}");
        finished
    };
    VENDORS.map(run_child).into()
}

/// A count from the summary that the test driver prints at exit, such as `launches`.
#[track_caller]
pub fn counted(finished: &Finished, name: &str) -> u64 {
    let summary =
        finished.stderr.lines().rev().find_map(|line| line.strip_prefix("test driver: summary"));
    let fields =
        summary.unwrap_or_else(|| panic!("the test driver did not run: {finished:?}")).split(' ');
    let value = fields.filter_map(|field| field.split_once('=')).find(|(key, _)| *key == name);
    value.and_then(|(_, value)| value.parse().ok()).expect("a known count")
}

/// Asserts that the program gave all that it had from the driver back.
#[track_caller]
pub fn assert_no_leak(finished: &Finished) {
    for name in ["allocations", "modules", "streams", "events", "contexts"] {
        assert!(counted(finished, name) == 0, "{name} were leaked: {finished:?}");
    }
}

//! The machine that is pretended, and the failure to inject, from `TEST_GPU_*` variables.

use std::str::FromStr;

use crate::machine::{Code, Vendor};

pub struct Settings {
    /// The physical number of each visible device.
    pub visible: Vec<usize>,
    pub architecture: String,
    pub version: i32,
    pub memory_bytes: usize,
    /// Whether kernels reach all of the host's memory.
    pub has_hmm: bool,
    /// Whether the devices share the host's memory, as an MI300A does.
    pub is_integrated: bool,
    pub compute_units: u32,
    /// If not, HIP cannot launch a kernel that may make a host call.
    pub has_pcie_atomics: bool,
    /// The functions that a real driver may hold up until the device's running kernels have ended.
    pub waiting_functions: Vec<String>,
    pub traces_calls: bool,
    pub traces_summary: bool,
    pub failing_call: Option<u64>,
    pub failing_function: Option<(String, Code)>,
}

pub fn text(name: &str) -> Option<String> {
    std::env::var(format!("TEST_GPU_{name}")).ok()
}

fn number<T: FromStr>(name: &str) -> Option<T> {
    text(name)
        .map(|text| text.parse().unwrap_or_else(|_| violation!("TEST_GPU_{name} is {text:?}")))
}

impl Settings {
    pub fn read(vendor: Vendor) -> Self {
        let (variable, architecture, version) = match vendor {
            Vendor::Cuda => ("CUDA_VISIBLE_DEVICES", "sm_80", 12090),
            Vendor::Hip => ("HIP_VISIBLE_DEVICES", "gfx90a:sramecc+:xnack-", 60_443_484),
        };
        let count = number("DEVICES").unwrap_or(2);
        let visible = match std::env::var(variable) {
            // As on the real drivers, the list ends at its first invalid entry.
            Ok(list) => {
                list.split(',').map_while(|n| n.parse().ok().filter(|&n| n < count)).collect()
            }
            Err(_) => (0..count).collect(),
        };
        let trace = text("TRACE");
        let function = text("FAIL_FUNCTION").map(|setting| match setting.split_once('=') {
            Some((name, code)) if let Ok(code) = code.parse() => (name.to_owned(), code),
            _ => violation!("TEST_GPU_FAIL_FUNCTION is {setting:?}, not NAME=CODE"),
        });
        Self {
            visible,
            architecture: text("ARCHITECTURE").unwrap_or(architecture.into()),
            version: number("VERSION").unwrap_or(version),
            memory_bytes: number("MEMORY").unwrap_or(4 << 30),
            has_hmm: text("HMM").is_some(),
            is_integrated: text("INTEGRATED").is_some(),
            // Few, since the RPC server polls more ports for each.
            compute_units: number("UNITS").unwrap_or(16),
            has_pcie_atomics: text("NO_PCIE_ATOMICS").is_none(),
            waiting_functions: text("WAITS_FOR_KERNELS")
                .iter()
                .flat_map(|all| all.split(','))
                .map(Into::into)
                .collect(),
            traces_calls: trace.as_deref() == Some("calls"),
            traces_summary: trace.is_some(),
            failing_call: number("FAIL_CALL"),
            failing_function: function,
        }
    }
}

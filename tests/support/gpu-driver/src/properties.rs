//! The pretended devices, which resemble an A100 and an MI210.

use crate::machine::{Call, Code, INVALID_VALUE, Status};

pub const MAX_GROUPS: [u32; 3] = [i32::MAX as u32, 65535, 65535];
pub const MAX_GROUP_SIZE: [u32; 3] = [1024, 1024, 64];
pub const ITEMS_PER_UNIT: u32 = 2048;
pub const DEFAULT_SHARED_BYTES: usize = 48 << 10;
const CLOCK_KHZ: u32 = 1_410_000;
const MEMORY_CLOCK_KHZ: u32 = 1_215_000;

impl Call {
    pub fn shared_limit(&self) -> usize {
        if self.is_cuda() { 163 << 10 } else { 64 << 10 }
    }

    fn physical(&self, device: i32) -> Status<usize> {
        Ok(self.machine.settings.visible[self.ordinal(device)?])
    }

    pub fn device_name(&self, device: i32) -> Status<String> {
        Ok(format!(
            "Test {} GPU {}\0",
            if self.is_cuda() { "NVIDIA" } else { "AMD" },
            self.physical(device)?
        ))
    }

    pub fn uuid(&self, device: i32) -> Status<[u8; 16]> {
        Ok([self.physical(device)? as u8 + 1; 16])
    }

    pub fn cuda_attribute(&self, attribute: i32, device: i32) -> Status<u32> {
        self.ordinal(device)?;
        let capability: u32 =
            self.machine.settings.architecture[3..].parse().expect("such as sm_80");
        Ok(match attribute {
            1 => 1024,
            2..=4 => MAX_GROUP_SIZE[attribute as usize - 2],
            5..=7 => MAX_GROUPS[attribute as usize - 5],
            8 => DEFAULT_SHARED_BYTES as u32,
            10 => 32,
            13 => CLOCK_KHZ,
            16 => self.machine.settings.compute_units,
            36 => MEMORY_CLOCK_KHZ,
            39 => ITEMS_PER_UNIT,
            75 => capability / 10,
            76 => capability % 10,
            88 => self.machine.settings.has_hmm.into(),
            95 => 1,
            97 => self.shared_limit() as u32,
            _ => return Err(INVALID_VALUE),
        })
    }

    /// `hipDeviceProp_t` in the layout of ROCm 5, by byte offsets.
    pub fn hip_properties(&self, device: i32) -> Status<[u8; 792]> {
        let (settings, mut all) = (&self.machine.settings, [0; 792]);
        let mut put = |at: usize, bytes: &[u8]| all[at..][..bytes.len()].copy_from_slice(bytes);
        put(0, self.device_name(device)?.as_bytes());
        put(256, &settings.memory_bytes.to_le_bytes());
        put(264, &self.shared_limit().to_le_bytes());
        let run = [&[64, 1024][..], &MAX_GROUP_SIZE, &MAX_GROUPS, &[CLOCK_KHZ, MEMORY_CLOCK_KHZ]]
            .concat();
        put(276, &run.iter().flat_map(|value| value.to_le_bytes()).collect::<Vec<_>>());
        put(336, &settings.compute_units.to_le_bytes());
        put(344, &ITEMS_PER_UNIT.to_le_bytes());
        put(368, &[self.physical(device)? as u8 + 3]);
        put(396, settings.architecture.as_bytes());
        // It has cooperative launches.
        put(656, &[1]);
        put(784, &[settings.has_hmm.into()]);
        // This layout's own `integrated` is never set.
        put(788, &[settings.is_integrated.into()]);
        Ok(all)
    }
}

pub fn describe(code: Code) -> &'static std::ffi::CStr {
    match code {
        1 => c"invalid argument",
        2 => c"out of memory",
        4 => c"driver shutting down",
        100 => c"no device is detected",
        200 => c"device kernel image is invalid",
        209 => c"no kernel image is available for execution on the device",
        218 => c"a PTX JIT compilation failed",
        700 => c"an illegal memory access was encountered",
        701 => c"too many resources requested for launch",
        719 => c"unspecified launch failure",
        _ => c"unknown error",
    }
}

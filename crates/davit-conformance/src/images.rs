//! The suite's kernels, built for each kind of device.

use davit::Device;

/// What one target's compiler made of each file in `kernels/`.
#[derive(Clone, Copy)]
pub struct Images {
    /// From `compute.c`.
    pub compute: &'static [u8],
    /// From `symbols.c`.
    pub symbols: &'static [u8],
    /// From `rpc.c`.
    pub rpc: &'static [u8],
}

/// The images named `compute.EXTENSION` and so on, in a folder.
macro_rules! images {
    ($folder:expr, $extension:literal) => {
        Images {
            compute: include_bytes!(concat!($folder, "/compute.", $extension)),
            symbols: include_bytes!(concat!($folder, "/symbols.", $extension)),
            rpc: include_bytes!(concat!($folder, "/rpc.", $extension)),
        }
    };
}

/// `scripts/build-gpu-kernels` makes all but the first.
const EMBEDDED: &[Images] = &[
    images!(env!("OUT_DIR"), "so"),
    images!("../images/spirv64", "spv"),
    images!("../images/ptx", "ptx"),
    images!("../images/gfx908", "hsaco"),
    images!("../images/gfx90a", "hsaco"),
    images!("../images/gfx942", "hsaco"),
    images!("../images/gfx9-generic", "hsaco"),
    images!("../images/gfx9-4-generic", "hsaco"),
    images!("../images/gfx10-3-generic", "hsaco"),
    images!("../images/gfx11-generic", "hsaco"),
    images!("../images/gfx12-generic", "hsaco"),
];

impl Images {
    /// The first embedded images that the device accepts.
    pub fn embedded_for(device: Device) -> Option<Self> {
        EMBEDDED.iter().copied().find(|images| device.check_image(images.compute).is_ok())
    }
}

//! Reading device images. Every byte here may be damaged, so nothing is trusted.
#![forbid(unsafe_code)]

pub(crate) mod bitcode;
pub(crate) mod cuda_hip;
pub(crate) mod elf;
pub(crate) mod intel;
pub(crate) mod shared_object;
pub(crate) mod spirv;

/// What an image is, by its first bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Format {
    /// An ELF file for this `e_machine`.
    Elf(u16),
    Bitcode,
    Fatbin,
    SpirV,
    /// An `OffloadBinary` that is itself an image, which LLVM makes only for Intel's SPIR-V.
    IntelContainer,
    Unknown,
}

impl Format {
    pub(crate) fn of(image: &[u8]) -> Self {
        match image {
            [0x7f, b'E', b'L', b'F', ..] if image.len() >= 20 => {
                Self::Elf(u16::from_le_bytes([image[18], image[19]]))
            }
            [b'B', b'C', 0xc0, 0xde, ..] => Self::Bitcode,
            [0x03, 0x02, 0x23, 0x07, ..] => Self::SpirV,
            _ if image.starts_with(&cuda_hip::fatbin::MAGIC) => Self::Fatbin,
            _ if image.starts_with(davit_llvm::container::MAGIC) => Self::IntelContainer,
            _ => Self::Unknown,
        }
    }
}

/// What an image is for, in words that complete "the image is ...".
pub fn describe(image: &[u8]) -> String {
    match Format::of(image) {
        Format::Elf(elf::X86_64) => "for x86-64 CPUs".into(),
        Format::Elf(elf::AARCH64) => "for AArch64 CPUs".into(),
        Format::Elf(elf::CUDA) | Format::Fatbin => "for NVIDIA GPUs".into(),
        Format::Elf(elf::AMDGPU) => "for AMD GPUs".into(),
        Format::Elf(elf::INTEL_GRAPHICS) | Format::IntelContainer => "for Intel GPUs".into(),
        Format::Elf(machine) => format!("for an unknown processor (ELF machine {machine})"),
        Format::Bitcode => match bitcode::target_of(image) {
            Some(bitcode::Target::Nvptx) => "for NVIDIA GPUs".into(),
            Some(bitcode::Target::Amdgcn) => "for AMD GPUs".into(),
            None => {
                "LLVM bitcode, which is compiled at run time (JIT) only if it is for an NVIDIA \
                     or AMD GPU; build it without -fopenmp-target-jit"
                    .into()
            }
        },
        Format::SpirV => "SPIR-V".into(),
        Format::Unknown if cuda_hip::ptx::recognizes(image) => "PTX for NVIDIA GPUs".into(),
        Format::Unknown => "damaged or in no known format".into(),
    }
}

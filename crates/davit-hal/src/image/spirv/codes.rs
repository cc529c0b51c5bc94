//! The layout of a module's header, and the numbers that are matched against raw operands.

use std::ops::RangeInclusive;

pub(super) use spirv::{Capability, Decoration, Op, StorageClass};

pub(super) const HEADER_WORDS: usize = 5;
pub(super) const VERSION_WORD: usize = 1;
pub(super) const GENERATOR_WORD: usize = 2;
/// `spirv-link`, in Khronos's registry of tools.
pub(super) const GENERATOR_LINKER: u32 = 17;
pub(super) const BOUND_WORD: usize = 3;
/// From this version on, an entry point lists every global variable that it uses.
pub(super) const VERSION_1_4: u32 = 0x0001_0400;

/// Every instruction that declares a type in version 1.0.
pub(super) const TYPES: RangeInclusive<Op> = Op::TypeVoid..=Op::TypeForwardPointer;
/// The instructions that the work-items of a group or sub-group carry out together.
pub(super) const COLLECTIVES: [RangeInclusive<Op>; 3] = [
    Op::GroupAsyncCopy..=Op::GroupSMax,
    Op::GroupNonUniformElect..=Op::GroupNonUniformQuadSwap,
    Op::SubgroupShuffleINTEL..=Op::SubgroupImageBlockWriteINTEL,
];

pub(super) const ADDRESSING_PHYSICAL_64: u32 = spirv::AddressingModel::Physical64 as u32;
pub(super) const MEMORY_MODEL_OPENCL: u32 = spirv::MemoryModel::OpenCL as u32;
pub(super) const EXECUTION_MODEL_KERNEL: u32 = spirv::ExecutionModel::Kernel as u32;
pub(super) const SCOPE_INVOCATION: u32 = spirv::Scope::Invocation as u32;
pub(super) const MODE_LOCAL_SIZE: u32 = spirv::ExecutionMode::LocalSize as u32;
pub(super) const ATTRIBUTE_BY_VALUE: u32 = spirv::FunctionParameterAttribute::ByVal as u32;
pub(super) const LINKAGE_EXPORT: u32 = spirv::LinkageType::Export as u32;
pub(super) const LINKAGE_IMPORT: u32 = spirv::LinkageType::Import as u32;

/// The instruction that starts with this word; `None` if there can be no such thing. An extension's
/// that is newer than the `spirv` crate reads as `Nop`, and is left to the driver.
pub(super) fn opcode_of(first_word: u32) -> Option<Op> {
    const EXTENSIONS: RangeInclusive<u32> = 4160..=8191;
    let number = first_word & 0xffff;
    Op::from_u32(number).or(EXTENSIONS.contains(&number).then_some(Op::Nop))
}

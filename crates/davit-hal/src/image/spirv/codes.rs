//! The numbers of the SPIR-V specification that the parser and the rewriter use.

pub(super) const HEADER_WORDS: usize = 5;
pub(super) const VERSION_WORD: usize = 1;
pub(super) const GENERATOR_WORD: usize = 2;
pub(super) const GENERATOR_LINKER: u32 = 17;
pub(super) const BOUND_WORD: usize = 3;
/// From this version on, an entry point lists every global variable that it uses.
pub(super) const VERSION_1_4: u32 = 0x0001_0400;

pub(super) mod op {
    use std::ops::RangeInclusive;

    pub const UNDEF: u32 = 1;
    pub const NAME: u32 = 5;
    pub const EXTENSION: u32 = 10;
    pub const MEMORY_MODEL: u32 = 14;
    pub const ENTRY_POINT: u32 = 15;
    pub const EXECUTION_MODE: u32 = 16;
    pub const CAPABILITY: u32 = 17;
    pub const TYPE_VOID: u32 = 19;
    pub const TYPE_BOOL: u32 = 20;
    pub const TYPE_INT: u32 = 21;
    pub const TYPE_FLOAT: u32 = 22;
    pub const TYPE_VECTOR: u32 = 23;
    pub const TYPE_ARRAY: u32 = 28;
    pub const TYPE_STRUCT: u32 = 30;
    pub const TYPE_POINTER: u32 = 32;
    pub const TYPE_FUNCTION: u32 = 33;
    pub const TYPE_FORWARD_POINTER: u32 = 39;
    pub const CONSTANT: u32 = 43;
    pub const CONSTANT_COMPOSITE: u32 = 44;
    pub const SPEC_CONSTANT: u32 = 50;
    pub const SPEC_CONSTANT_COMPOSITE: u32 = 51;
    pub const SPEC_CONSTANT_OP: u32 = 52;
    pub const FUNCTION: u32 = 54;
    pub const FUNCTION_PARAMETER: u32 = 55;
    pub const FUNCTION_END: u32 = 56;
    pub const FUNCTION_CALL: u32 = 57;
    pub const VARIABLE: u32 = 59;
    pub const STORE: u32 = 62;
    pub const IN_BOUNDS_PTR_ACCESS_CHAIN: u32 = 70;
    pub const DECORATE: u32 = 71;
    pub const GROUP_DECORATE: u32 = 74;
    pub const CONVERT_PTR_TO_U: u32 = 117;
    pub const CONTROL_BARRIER: u32 = 224;
    pub const LABEL: u32 = 248;
    pub const RETURN: u32 = 253;
    pub const BALLOT: u32 = 339;
    pub const SHUFFLE: u32 = 345;

    /// Every instruction that declares a type in the core specification.
    pub const TYPES: RangeInclusive<u32> = TYPE_VOID..=TYPE_FORWARD_POINTER;
    /// The instructions that the work-items of a group or sub-group carry out together.
    pub const COLLECTIVES: [RangeInclusive<u32>; 3] = [259..=271, 333..=366, 5571..=5578];
}

pub(super) mod decoration {
    pub const SPEC_ID: u32 = 1;
    pub const C_PACKED: u32 = 10;
    pub const CONSTANT: u32 = 22;
    pub const FUNC_PARAM_ATTR: u32 = 38;
    pub const LINKAGE: u32 = 41;
    pub const ALIGNMENT: u32 = 44;
    pub const REFERENCED_INDIRECTLY: u32 = 5602;
}

pub(super) mod storage {
    pub const UNIFORM_CONSTANT: u32 = 0;
    pub const WORKGROUP: u32 = 4;
    pub const CROSS_WORKGROUP: u32 = 5;
}

pub(super) mod capability {
    pub const LINKAGE: u32 = 5;
    pub const INT64: u32 = 11;
    pub const FUNCTION_POINTERS: u32 = 5603;
    pub const INDIRECT_REFERENCES: u32 = 5604;
}

pub(super) const ADDRESSING_PHYSICAL_64: u32 = 2;
pub(super) const MEMORY_MODEL_OPENCL: u32 = 2;
pub(super) const EXECUTION_MODEL_KERNEL: u32 = 6;
pub(super) const SCOPE_INVOCATION: u32 = 4;
pub(super) const MODE_LOCAL_SIZE: u32 = 17;
pub(super) const ATTRIBUTE_BY_VALUE: u32 = 2;
pub(super) const LINKAGE_EXPORT: u32 = 0;
pub(super) const LINKAGE_IMPORT: u32 = 1;

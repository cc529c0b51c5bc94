//! The enumerations of `OffloadAPI.h`. A caller passes one as a `u32`, which may hold any number.
#![forbid(unsafe_code)]

use davit::{Backend, MemoryKind};

use super::failure::{Code, Outcome};

/// Defines enumerations that callers pass. The text completes "7 is no ...".
macro_rules! parameters {
    ($($(#[$doc:meta])* enum $name:ident ($what:literal) { $($variant:ident = $number:literal,)* })*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
        pub(super) enum $name {
            $($variant = $number,)*
        }

        impl $name {
            pub(super) fn of(number: u32) -> Outcome<Self> {
                match number {
                    $($number => Ok(Self::$variant),)*
                    _ => Code::InvalidEnumeration.fail(format!("{number} is no {}", $what)),
                }
            }
        }
    )*};
}

parameters! {
    /// `ol_platform_info_t`.
    enum PlatformInfo ("property of a platform") {
        Name = 0,
        VendorName = 1,
        Version = 2,
        Backend = 3,
    }

    /// `ol_device_info_t`.
    enum DeviceInfo ("property of a device") {
        Type = 0,
        Platform = 1,
        Name = 2,
        ProductName = 3,
        Uid = 4,
        Vendor = 5,
        DriverVersion = 6,
        MaxWorkGroupSize = 7,
        MaxWorkGroupSizePerDimension = 8,
        MaxWorkSize = 9,
        MaxWorkSizePerDimension = 10,
        VendorId = 11,
        NumComputeUnits = 12,
        MaxClockFrequency = 13,
        MemoryClockRate = 14,
        AddressBits = 15,
        MaxMemAllocSize = 16,
        GlobalMemSize = 17,
        WorkGroupLocalMemSize = 18,
        SingleFpConfig = 19,
        DoubleFpConfig = 20,
        HalfFpConfig = 21,
        NativeVectorWidthChar = 22,
        NativeVectorWidthShort = 23,
        NativeVectorWidthInt = 24,
        NativeVectorWidthLong = 25,
        NativeVectorWidthFloat = 26,
        NativeVectorWidthDouble = 27,
        NativeVectorWidthHalf = 28,
        SingleFpSupport = 29,
        DoubleFpSupport = 30,
        HalfFpSupport = 31,
        CooperativeLaunchSupport = 32,
    }

    /// `ol_kernel_launch_prop_type_t`, without the value that ends a list.
    enum LaunchPropertyType ("type of launch property") {
        IsCooperative = 1,
    }

    /// `ol_mem_migration_flag_t`, of which a prefetch has exactly one.
    enum Migration ("direction of a prefetch") {
        HostToDevice = 1,
        DeviceToHost = 2,
    }

    /// `ol_queue_info_t`.
    enum QueueInfo ("property of a queue") {
        Device = 0,
        Empty = 1,
    }

    /// `ol_event_info_t`.
    enum EventInfo ("property of an event") {
        Queue = 0,
        IsComplete = 1,
    }

    /// `ol_symbol_info_t`.
    enum SymbolInfo ("property of a symbol") {
        Kind = 0,
        GlobalVariableAddress = 1,
        GlobalVariableSize = 2,
    }

    /// `ol_mem_info_t`.
    enum MemInfo ("property of an allocation") {
        Device = 0,
        Base = 1,
        Size = 2,
        Type = 3,
    }

    /// `ol_symbol_kind_t`.
    enum SymbolKind ("kind of symbol") {
        Kernel = 0,
        GlobalVariable = 1,
    }

    /// `ol_alloc_type_t`.
    enum AllocType ("type of allocation") {
        Host = 0,
        Device = 1,
        Managed = 2,
    }
}

impl From<AllocType> for MemoryKind {
    fn from(kind: AllocType) -> Self {
        match kind {
            AllocType::Host => Self::Host,
            AllocType::Device => Self::Device,
            AllocType::Managed => Self::Managed,
        }
    }
}

impl From<MemoryKind> for AllocType {
    fn from(kind: MemoryKind) -> Self {
        match kind {
            MemoryKind::Host => Self::Host,
            MemoryKind::Managed => Self::Managed,
            // `olMemAlloc` makes no other kind.
            _ => Self::Device,
        }
    }
}

/// `ol_platform_backend_t`. Its only use to a client is to choose an image, so it names a format.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum PlatformBackend {
    Cuda = 1,
    AmdGpu = 2,
    LevelZero = 3,
    Host = 4,
    /// davit's own value. Clients take `Host` for the device of host pointers, and skip `UNKNOWN`.
    Cpu = 0x100,
}

impl PlatformBackend {
    pub(super) fn of(platform: &davit::Platform) -> Self {
        match platform.backend() {
            Backend::Cuda | Backend::Emulator => Self::Cuda,
            Backend::Hip => Self::AmdGpu,
            _ if platform.capabilities().compiles_spirv => Self::LevelZero,
            _ => Self::Cpu,
        }
    }
}

/// The values of `ol_device_type_t` that a device can have.
pub(super) enum DeviceType {
    Gpu = 2,
    Cpu = 3,
    Host = 4,
}

//! Holds every declaration against the vendors' packaged headers, by compiling assertions.

use std::mem::offset_of;

use super::{api, cuda, hip};
use crate::bindings::header::{CType, Header};

const CUDA: &Header<'_> = &Header {
    folder: "cuda/include",
    include: "#include <cuda.h>",
    has_second_names: false,
    lacks: &[],
};

const HIP: &Header<'_> = &Header {
    folder: "hip-headers",
    include: "#define __HIP_PLATFORM_AMD__\n#define __HIP_DISABLE_CPP_FUNCTIONS__\n\
              #include <hip/hip_runtime_api.h>",
    has_second_names: true,
    // ROCm added these after 5.2, which is the newest whose headers are packaged.
    lacks: &[
        "hipDeviceSetLimit",
        "hipLimitStackSize",
        "hipDeviceAttributeWallClockRate",
        "hipModuleLaunchCooperativeKernel",
    ],
};

fn common(header: &Header<'_>) -> Vec<String> {
    let functions = [
        api::Start::assertions(header),
        api::Api::assertions(header),
        api::Cooperative::assertions(header),
    ];
    let constants = [api::constant_assertions(header), api::status::constant_assertions(header)];
    [functions.concat(), constants.concat()].concat()
}

fn layout(name: &str, fields: &[(&str, usize)]) -> Vec<String> {
    fields.iter().map(|(field, offset)| format!("offsetof({name}, {field}) == {offset}")).collect()
}

#[test]
fn declarations_match_nvidias_header() {
    use cuda::{Rows, Side};
    let (from, to) = (offset_of!(Rows, from), offset_of!(Rows, to));
    let layout = layout(
        "CUDA_MEMCPY2D",
        &[
            ("srcMemoryType", from + offset_of!(Side, memory_type)),
            ("srcDevice", from + offset_of!(Side, address)),
            ("srcPitch", from + offset_of!(Side, pitch)),
            ("dstMemoryType", to + offset_of!(Side, memory_type)),
            ("dstDevice", to + offset_of!(Side, address)),
            ("dstPitch", to + offset_of!(Side, pitch)),
            ("WidthInBytes", offset_of!(Rows, row_bytes)),
            ("Height", offset_of!(Rows, rows)),
        ],
    );
    let types = [i32::spelling(), i32::spelling(), <*mut usize>::spelling()];
    let error_string = vec![CUDA.function(&api::ERROR_STRING, &types)];
    let own = [
        cuda::Functions::assertions(CUDA),
        cuda::Recent::assertions(CUDA),
        cuda::constant_assertions(CUDA),
    ];
    CUDA.compile(&[common(CUDA), own.concat(), error_string, layout]).ok();
}

#[test]
fn declarations_match_amds_header() {
    use hip::Properties;
    let layout = layout(
        "hipDeviceProp_t",
        &[
            ("name", offset_of!(Properties, name)),
            ("totalGlobalMem", offset_of!(Properties, memory_bytes)),
            ("sharedMemPerBlock", offset_of!(Properties, shared_bytes)),
            ("warpSize", offset_of!(Properties, lanes)),
            ("maxThreadsPerBlock", offset_of!(Properties, max_group_items)),
            ("maxThreadsDim", offset_of!(Properties, max_group_size)),
            ("maxGridSize", offset_of!(Properties, max_groups)),
            ("clockRate", offset_of!(Properties, clock_khz)),
            ("memoryClockRate", offset_of!(Properties, memory_clock_khz)),
            ("multiProcessorCount", offset_of!(Properties, units)),
            ("maxThreadsPerMultiProcessor", offset_of!(Properties, items_per_unit)),
            ("pciDomainID", offset_of!(Properties, pci)),
            ("pciBusID", offset_of!(Properties, pci) + 4),
            ("pciDeviceID", offset_of!(Properties, pci) + 8),
            ("gcnArchName", offset_of!(Properties, architecture)),
            ("cooperativeLaunch", offset_of!(Properties, cooperates)),
            ("pageableMemoryAccess", offset_of!(Properties, reaches_host_memory)),
            (
                "pageableMemoryAccessUsesHostPageTables",
                offset_of!(Properties, uses_host_page_tables),
            ),
        ],
    );
    let error_string =
        vec![HIP.function(&api::ERROR_STRING, &[<*const u8>::spelling(), i32::spelling()])];
    let own = [
        hip::Functions::assertions(HIP),
        hip::Recent::assertions(HIP),
        hip::constant_assertions(HIP),
    ];
    HIP.compile(&[common(HIP), own.concat(), error_string, layout]).ok();
}

#[test]
fn a_wrong_declaration_fails_the_check() {
    let allocate =
        |name, to: String, bytes: String| CUDA.function(&[name], &[i32::spelling(), to, bytes]);
    let assertions = vec![
        allocate("cuMemAlloc_v2", <*mut usize>::spelling(), usize::spelling()),
        // Only that one is right.
        allocate("cuMemAlloc_v2", <*mut usize>::spelling(), u32::spelling()),
        allocate("cuMemAlloc_v2", <*mut i32>::spelling(), usize::spelling()),
        allocate("cuMemAlloc_v2", <*const usize>::spelling(), usize::spelling()),
        allocate("cuMemAlloc", <*mut usize>::spelling(), usize::spelling()),
        "CUDA_ERROR_NOT_READY == 601".into(),
    ];
    let errors = CUDA.compile(&[assertions]).exited_with(1).stderr;
    assert_eq!(errors.matches("error: static assertion failed").count(), 5, "{errors}");
}

//! Direct calls into the test driver, as another library of the process would make them.

use std::ffi::CString;

use davit_gpu_rig::Vendor;

/// Calls a function whose parameters are all integers or pointers, and gives its status.
pub fn call<const N: usize>(vendor: Vendor, names: [&str; 2], arguments: [usize; N]) -> i32 {
    let library = [c"libcuda.so.1", c"libamdhip64.so"][vendor as usize];
    let name = CString::new(names[vendor as usize]).unwrap();
    let mut all = [0; 6];
    all[..N].copy_from_slice(&arguments);
    // SAFETY: each test passes what the function takes, and spare registers do no harm.
    unsafe {
        let function = libc::dlsym(libc::dlopen(library.as_ptr(), libc::RTLD_NOW), name.as_ptr());
        assert!(!function.is_null(), "{name:?}");
        type Function = extern "C" fn(usize, usize, usize, usize, usize, usize) -> i32;
        std::mem::transmute::<*mut libc::c_void, Function>(function)(
            all[0], all[1], all[2], all[3], all[4], all[5],
        )
    }
}

/// The result that a function writes through its first parameter.
pub fn get(vendor: Vendor, names: [&str; 2], second: usize) -> usize {
    let mut result = 0_usize;
    assert_eq!(call(vendor, names, [&raw mut result as usize, second]), 0);
    result
}

/// Starts the driver and makes a device current. Gives what stands for it.
pub fn start(vendor: Vendor, device: usize) -> usize {
    assert_eq!(call(vendor, ["cuInit", "hipInit"], [0]), 0);
    let current = match vendor {
        Vendor::Cuda => get(vendor, ["cuDevicePrimaryCtxRetain", ""], device),
        Vendor::Hip => device,
    };
    assert_eq!(call(vendor, ["cuCtxSetCurrent", "hipSetDevice"], [current]), 0);
    current
}

const COPY: [&str; 2] = ["cuMemcpyAsync", "hipMemcpyAsync"];

pub fn copy(vendor: Vendor, to: usize, from: usize, bytes: usize, stream: usize) {
    const ANY_DIRECTION: usize = 4;
    let status = match vendor {
        Vendor::Cuda => call(vendor, COPY, [to, from, bytes, stream]),
        Vendor::Hip => call(vendor, COPY, [to, from, bytes, ANY_DIRECTION, stream]),
    };
    assert_eq!(status, 0);
}

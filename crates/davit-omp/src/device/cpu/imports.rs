//! Binding an image's imports. libomp wins any lookup by name, so the image's symbol table is
//! edited before it is loaded: each import becomes a local symbol with an absolute address.

use std::ffi::CString;
use std::sync::atomic::{AtomicBool, Ordering};

use davit::{Error, ErrorKind};
use davit_teams::{Binding, Imports, LoadedImage};

use super::host::Embedder;
use super::indirect;
use super::x86_64::{PerDevice, stub};
use crate::host::{libomp, loaded};
use crate::symbols;

/// How the names of libomp's functions begin. A program may have functions of its own that do.
const LIBOMP_PREFIXES: [&str; 5] = ["__kmp", "omp", "kmp", "GOMP_", "___kmp"];

struct DeviceNumber;
struct IndirectCall;

impl PerDevice for DeviceNumber {
    extern "C" fn call(_: usize, device: usize) -> usize {
        device
    }
}

impl PerDevice for IndirectCall {
    extern "C" fn call(host: usize, device: usize) -> usize {
        indirect::look_up(host, device)
    }
}

static IS_LEFT_TO_DEVICE: AtomicBool = AtomicBool::new(false);

/// For a tool whose CPU devices run their kernels in another process. Images then reach them as the
/// compiler wrote them, and that process calls [`bind`] and [`run`](super::run) itself.
pub fn leave_binding_to_the_device() {
    IS_LEFT_TO_DEVICE.store(true, Ordering::Relaxed);
}

#[inline(always)]
pub(super) fn is_left_to_device() -> bool {
    IS_LEFT_TO_DEVICE.load(Ordering::Relaxed)
}

/// The image to load on a CPU device.
pub(crate) fn for_this_process(image: &[u8], device: usize) -> davit::Result<Vec<u8>> {
    let mut bound = image.to_vec();
    // Even if the result is not needed here, this is where a refusal can say why.
    bind(&mut bound, device)?;
    Ok(if is_left_to_device() { image.to_vec() } else { bound })
}

/// Edits a CPU image so that, loaded into this process, it runs as the device of this number.
pub fn bind(image: &mut [u8], device: usize) -> davit::Result<()> {
    for library in symbols::needed_libraries(image)? {
        libomp::load_if_it_is(library.to_bytes());
    }
    let imports = symbols::imports(image)?;
    let names: Vec<_> = imports.iter().map(|it| it.name.to_str().unwrap_or_default()).collect();
    davit_teams::set_host(&Embedder);
    let runtime = Imports::of_image(&names);
    // The constants, such as omp_default_mem_alloc, are data.
    for (import, &name) in imports.iter().zip(&names).filter(|(import, _)| import.is_function) {
        let is_libomps = || {
            LIBOMP_PREFIXES.iter().any(|it| name.starts_with(it))
                && libomp::symbol(&import.name).is_some()
        };
        let address = match (name, runtime.binding(name)) {
            ("omp_get_device_num" | "omp_get_device_num_", _) => stub::<DeviceNumber>(device),
            ("__llvm_omp_indirect_call_lookup", _) => stub::<IndirectCall>(device),
            (_, Binding::Ours(address)) => address,
            (_, Binding::Unknown) if is_libomps() => {
                let message =
                    format!("it calls `{name}`, which only the host's OpenMP runtime has");
                return Err(Error::new(ErrorKind::Unsupported, message));
            }
            _ => continue,
        };
        import.bind(image, address);
    }
    Ok(())
}

/// Tells the device runtime of the loaded image that holds an address.
///
/// # Safety
/// The image stays loaded until the result is dropped.
pub unsafe fn attach(address: usize) -> Option<LoadedImage> {
    let object = loaded::object_at(address)?;
    let library = loaded::Library::find(&CString::new(object.path).ok()?)?;
    // SAFETY: the caller's promise, and the system loader finds the functions.
    Some(unsafe { LoadedImage::new(object.span, |name| library.symbol(&CString::new(name).ok()?)) })
}

/// The same, unless the image is in another process.
///
/// # Safety
/// As for [`attach`].
pub(crate) unsafe fn attach_in_this_process(address: usize) -> Option<LoadedImage> {
    // SAFETY: the caller's promise is the same.
    (!is_left_to_device()).then(|| unsafe { attach(address) })?
}

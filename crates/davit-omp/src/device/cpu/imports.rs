//! Binding an image's imports. libomp wins any lookup by name, so the image's symbol table is
//! edited before it is loaded: each import becomes a local symbol with an absolute address.

use std::ffi::{CStr, CString};

use davit::{Error, ErrorKind};
use davit_process::loader;
use davit_teams::{Binding, Imports, LoadedImage};

use super::host::Embedder;
use super::indirect;
use super::x86_64::{PerDevice, stub};
use crate::device::Device;
use crate::host::libomp;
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

/// The image to load on a CPU device. An isolated device gets it as the compiler wrote it, and the
/// process that has the device calls [`bind`] itself.
pub(crate) fn for_device(mut image: Vec<u8>, on: &Device) -> davit::Result<Vec<u8>> {
    let unbound = on.device.is_isolated().then(|| image.clone());
    // Even if the result is not needed here, this is where a refusal can say why.
    bind(&mut image, on.number)?;
    Ok(unbound.unwrap_or(image))
}

/// Edits a CPU image so that, loaded into this process, it runs as the device of this number.
pub fn bind(image: &mut [u8], device: usize) -> davit::Result<()> {
    for library in symbols::needed_libraries(image)? {
        libomp::load_if_it_is(library.to_bytes());
    }
    // clang names it in every image, and it is a twentieth of start-up. All its symbols have versions.
    symbols::drop_needed_library(image, c"libgcc_s.so.1")?;
    let imports = symbols::imports(image)?;
    let names: Vec<_> = imports.iter().map(|it| it.name.to_str().unwrap_or_default()).collect();
    davit_teams::set_host(&Embedder);
    // Only PyOMP links its images without libomp, whose functions then have no type.
    let is_pyomps =
        imports.iter().any(|it| it.name.to_bytes() == b"__kmpc_fork_teams" && !it.is_function);
    let runtime = Imports::of_image(&names, is_pyomps);
    for (import, &name) in imports.iter().zip(&names) {
        // The constants, such as omp_default_mem_alloc, are data.
        let is_libomps = || {
            import.is_function
                && LIBOMP_PREFIXES.iter().any(|it| name.starts_with(it))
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

/// The functions that a CPU image imports, and that are not bound yet.
pub fn imported_functions(image: &[u8]) -> Vec<String> {
    let functions = symbols::imports(image).into_iter().flatten().filter(|it| it.is_function);
    functions.map(|it| it.name.to_string_lossy().into()).collect()
}

/// Binds each of those for which `address_of` has an address.
pub fn bind_others(image: &mut [u8], mut address_of: impl FnMut(&CStr) -> Option<usize>) {
    for import in symbols::imports(image).into_iter().flatten().filter(|it| it.is_function) {
        if let Some(address) = address_of(&import.name) {
            import.bind(image, address);
        }
    }
}

/// Tells the device runtime of the loaded image that holds an address.
///
/// # Safety
/// The image stays loaded until the result is dropped.
pub unsafe fn attach(address: usize) -> Option<LoadedImage> {
    let object = loader::object_at(address)?;
    let library = loader::Library::find(&CString::new(object.path).ok()?)?;
    // SAFETY: the caller's promise, and the system loader finds the functions.
    Some(unsafe { LoadedImage::new(object.span, |name| library.symbol(&CString::new(name).ok()?)) })
}

//! Binding an image's imports. libomp wins any lookup by name, so the image's symbol table is
//! edited before it is loaded: each import becomes a local symbol with an absolute address.

use std::ffi::CStr;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use super::x86_64::{self, Registers};
use super::{indirect, league, region, routines};
use crate::libomp;
use crate::module::symbols;

/// What a stub does before it goes on to its target.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Prelude {
    /// Makes the region an initial task.
    Begin,
    /// The same, and then tells libomp the size of the league.
    BeginTeams,
    /// Passes this device's number as the second argument.
    Device(usize),
}

static STUBS: [OnceLock<(Prelude, usize)>; x86_64::STUBS] = [const { OnceLock::new() }; _];

/// The address of a stub, shared by all images that need the same.
fn stub(prelude: Prelude, target: usize) -> Option<usize> {
    let wanted = (prelude, target);
    STUBS.iter().position(|stub| *stub.get_or_init(|| wanted) == wanted).map(x86_64::stub)
}

pub(super) extern "C" fn dispatch(index: usize, registers: &mut Registers) -> usize {
    let (prelude, target) = *STUBS[index].wait();
    match prelude {
        Prelude::Begin => region::begin(),
        Prelude::BeginTeams => routines::begin_teams(),
        Prelude::Device(number) => registers.arguments[1] = number,
    }
    target
}

/// The address that an import should have, unless the loader's choice is right.
fn address_for(name: &CStr, device: usize, forms_own_league: bool) -> Option<usize> {
    let text = name.to_str().ok()?;
    let per_device = |function: *const ()| stub(Prelude::Device(device), function as usize);
    // The spellings with an underscore are Fortran's; without arguments, they are the same.
    let own = match text {
        "omp_get_device_num" | "omp_get_device_num_" => {
            return per_device(routines::device_number as _);
        }
        "omp_get_max_teams" | "omp_get_max_teams_" => return per_device(routines::max_teams as _),
        "omp_set_num_teams" => return per_device(routines::set_teams as _),
        "omp_get_teams_thread_limit" | "omp_get_teams_thread_limit_" => {
            return per_device(routines::teams_thread_limit as _);
        }
        "omp_set_teams_thread_limit" => return per_device(routines::set_teams_thread_limit as _),
        "__llvm_omp_indirect_call_lookup" => return per_device(indirect::look_up as _),
        "__kmpc_fork_teams" => return stub(Prelude::BeginTeams, libomp::symbol(name)?),

        "omp_is_initial_device" | "omp_is_initial_device_" => {
            routines::is_initial_device as *const ()
        }
        "omp_in_explicit_task" | "omp_in_explicit_task_" => routines::in_explicit_task as _,
        "omp_init_allocator" => routines::new_allocator as _,
        "__kmpc_push_num_teams" => routines::push_teams as _,
        "__kmpc_push_num_teams_51" => routines::push_teams_between as _,
        "__kmpc_push_num_threads" => routines::push_threads as _,
        "omp_get_team_num" | "omp_get_team_num_" if forms_own_league => league::team_number as _,
        "omp_get_num_teams" | "omp_get_num_teams_" if forms_own_league => league::team_count as _,
        "__kmpc_reduce" if forms_own_league => league::reduce::<true> as _,
        "__kmpc_reduce_nowait" if forms_own_league => league::reduce::<false> as _,
        "__kmpc_end_reduce" if forms_own_league => league::end_reduce::<true> as _,
        "__kmpc_end_reduce_nowait" if forms_own_league => league::end_reduce::<false> as _,

        _ if touches_state(text) => return stub(Prelude::Begin, libomp::symbol(name)?),
        _ => return None,
    };
    Some(own as usize)
}

/// Whether a call may be a region's first use of OpenMP state. libomp's other entry points take a
/// thread number, which the code must ask for first.
fn touches_state(name: &str) -> bool {
    const STATELESS: [&str; 4] =
        ["omp_get_wtime", "omp_get_wtick", "omp_get_num_devices", "omp_get_initial_device"];
    let is_routine = ["omp_", "ompc_", "kmp_"].iter().any(|prefix| name.starts_with(prefix));
    name == "__kmpc_global_thread_num"
        || name.starts_with("__kmpc_fork_call")
        || is_routine && !STATELESS.contains(&name.trim_end_matches('_'))
}

static IS_LEFT_TO_DEVICE: AtomicBool = AtomicBool::new(false);

/// For a tool whose CPU devices run their kernels in another process. Images then reach them as the
/// compiler wrote them, and that process calls [`bind`] and [`run`](super::run) itself.
pub fn leave_binding_to_the_device() {
    IS_LEFT_TO_DEVICE.store(true, Ordering::Relaxed);
}

/// The image to load on a CPU device.
pub(crate) fn for_this_process(image: &[u8], device: usize) -> davit::Result<Vec<u8>> {
    let mut image = image.to_vec();
    if !IS_LEFT_TO_DEVICE.load(Ordering::Relaxed) {
        bind(&mut image, device)?;
    }
    Ok(image)
}

/// Edits a CPU image so that, loaded into this process, it runs as the device of this number.
pub fn bind(image: &mut [u8], device: usize) -> davit::Result<()> {
    for library in symbols::needed_libraries(image)? {
        libomp::load_if_it_is(library.to_bytes());
    }
    let imports = symbols::imports(image)?;
    let forms_own_league = imports.iter().any(|import| import.name == c"__kmpc_target_init");
    // The constants, such as omp_default_mem_alloc, are data.
    for import in imports.iter().filter(|import| import.is_function) {
        if let Some(address) = address_for(&import.name, device, forms_own_league) {
            import.bind(image, address);
        }
    }
    Ok(())
}

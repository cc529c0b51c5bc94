//! The calls that the compiler emits for data constructs and regions.
//!
//! A `nowait` call is made from the construct's own task, whose dependences libomp has already
//! met. It finishes before it returns, and libomp's hidden helper threads give the overlap; only a
//! region on a GPU is left running, for libomp to poll.

use davit_llvm::dialect;
use davit_llvm::launch::{KernelArguments, LaunchFlags, team_count};
use davit_llvm::map::{MapArrays, MapWord};
use davit_omp::{Construct, ConstructKind, Launch, MapType, Site};

use super::arrays::Arrays;
use super::{entry_points, list};

/// What makes the caller of `__tgt_target_kernel` run the region's host version.
const RUN_ON_HOST: i32 = -1;

/// Takes the fast path for an update of one contiguous range, and says whether it could.
#[inline(always)]
fn update_quickly(device: i64, arrays: &Arrays) -> bool {
    const TO: MapWord = MapWord::of(MapType::TO);
    const FROM: MapWord = MapWord::of(MapType::FROM);
    if arrays.count() != 1 || arrays.has_mappers() {
        return false;
    }
    let only = arrays.argument(0);
    // SAFETY: the compiler's arrays describe valid host memory.
    matches!(only.word, TO | FROM)
        && unsafe { davit_omp::simple_update(device, only.begin, only.bytes, only.word == TO) }
}

#[inline(always)]
fn data(construct: &Construct, arrays: &Arrays) {
    if !(construct.kind == ConstructKind::Update && update_quickly(construct.device, arrays)) {
        planned_data(construct, arrays);
    }
}

#[inline(never)]
fn planned_data(construct: &Construct, arrays: &Arrays) {
    // SAFETY: the compiler's arrays describe valid host memory.
    unsafe {
        davit_omp::data_construct(
            construct,
            || arrays.key(),
            #[inline(always)]
            |items| list::decode(arrays, construct.kind, construct.site, items),
            |item, address| list::give_back(arrays, item, address),
        );
    }
}

/// # Safety
/// The arguments are those that the compiler made for the region of this key.
#[inline(never)]
unsafe fn region(site: Site, device: i64, key: usize, arguments: *const KernelArguments) -> i32 {
    // SAFETY: the block starts with its version, whatever that is.
    let version = unsafe { (*arguments).version };
    let Some(convention) = dialect::convention(version) else { refuse_version(version, site) };
    // SAFETY: in a known version, the block has this layout.
    let &KernelArguments {
        count, arrays, trip_count, flags, mut teams, threads, shared_bytes, ..
    } = unsafe { &*arguments };
    teams[0] = team_count(teams[0]);
    let launch = Launch { key, convention, teams, threads, trip_count, shared_bytes, flags };
    let nowait = flags.contains(LaunchFlags::NOWAIT);
    let construct = Construct { kind: ConstructKind::Region, site, device, nowait };
    // SAFETY: the arrays are the compiler's, and their items are those that the kernel expects.
    let ran = unsafe {
        let arrays = &Arrays::new(arrays, convention.item_count(count));
        let decode = |kind, items: &mut _| list::decode(arrays, kind, construct.site, items);
        davit_omp::target_region(&construct, &launch, list::for_fast_path(arrays), decode)
    };
    if ran { 0 } else { RUN_ON_HOST }
}

#[cold]
fn refuse_version(version: u32, site: Site) -> ! {
    let what = format!(
        "the program passes kernel arguments of version {version}, which davit does not support"
    );
    davit_omp::refuse(what, &super::supported(), site)
}

/// Defines the entry points of data constructs. The dependence lists that follow in the `nowait`
/// forms are always empty, so they are not declared.
macro_rules! data_calls {
    ($($name:ident: $kind:ident, nowait = $nowait:literal;)*) => {$(entry_points! {
        fn $name(
            site: usize, device: i64, count: i32, bases: *mut usize, begins: *const usize,
            sizes: *const usize, types: *const MapWord, names: *const usize, mappers: *const usize,
        ) {
            let arrays = MapArrays { bases, begins, sizes, types, names, mappers };
            // SAFETY: the arrays are the compiler's, with `count` elements each.
            let arrays = unsafe { Arrays::new(arrays, count.max(0) as usize) };
            data(&Construct { kind: ConstructKind::$kind, site: Site(site), device, nowait: $nowait }, &arrays);
        }
    })*};
}

data_calls! {
    __tgt_target_data_begin_mapper: Enter, nowait = false;
    __tgt_target_data_begin_nowait_mapper: Enter, nowait = true;
    __tgt_target_data_end_mapper: Exit, nowait = false;
    __tgt_target_data_end_nowait_mapper: Exit, nowait = true;
    __tgt_target_data_update_mapper: Update, nowait = false;
    __tgt_target_data_update_nowait_mapper: Update, nowait = true;
}

entry_points! {
    // The block repeats the teams and the threads, with all their dimensions.
    fn __tgt_target_kernel(site: usize, device: i64, _teams: i32, _threads: i32, key: usize, arguments: *const KernelArguments) -> i32 {
        // SAFETY: the compiler passes the block that it made for this region.
        unsafe { region(Site(site), device, key, arguments) }
    }

    fn __tgt_target_nowait_query(handle: Option<&mut usize>) {
        if let Some(handle) = handle {
            // SAFETY: libomp passes the task's own slot, and resumes a task on one thread at a time.
            unsafe { davit_omp::resume_region(handle) };
        }
    }

    fn __tgt_set_info_flag(flags: u32) {
        davit_omp::set_info_flags(flags);
    }

    fn ompx_dump_mapping_tables() {
        davit_omp::dump_tables();
    }
}

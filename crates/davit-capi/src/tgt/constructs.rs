//! The calls that the compiler emits for data constructs and regions, old forms included.
//!
//! A `nowait` call is made from the construct's own task, whose dependences libomp has already
//! met. It finishes before it returns, and libomp's helper threads give the overlap; only a region
//! on a GPU is left running, for libomp to poll.

use std::ptr::null;

use davit_omp::{Construct, ConstructKind, Convention, Launch, MapType, Site};

use super::entry_points;
use super::list::{Arrays, Mapper};

#[repr(C)]
struct KernelArguments {
    version: u32,
    count: u32,
    arrays: Arrays,
    trip_count: u64,
    // Version 1 ends here.
    flags: u64,
    teams: [u32; 3],
    threads: [u32; 3],
    shared_bytes: u32,
}

const NEWEST_VERSION: u32 = 5;
const NOWAIT: u64 = 1;
const RUN_ON_HOST: i32 = -1;

#[inline(always)]
unsafe fn data(
    kind: ConstructKind,
    nowait: bool,
    site: usize,
    device: i64,
    count: i32,
    arrays: Arrays,
) {
    const TO: u64 = MapType::TO.0 as u64;
    const FROM: u64 = MapType::FROM.0 as u64;
    let construct = &Construct { kind, site: Site(site), device, nowait };
    // SAFETY: the arrays are the compiler's.
    unsafe {
        match kind {
            ConstructKind::Update
                if count == 1
                    && arrays.mappers.is_null()
                    && matches!(*arrays.types, TO | FROM)
                    && davit_omp::simple_update(
                        device,
                        *arrays.begins,
                        *arrays.sizes,
                        *arrays.types == TO,
                    ) => {}
            _ => listed(construct, count.max(0) as usize, &arrays),
        }
    }
}

#[inline(never)]
unsafe fn listed(construct: &Construct, count: usize, arrays: &Arrays) {
    // SAFETY: the arrays are the compiler's.
    unsafe {
        davit_omp::data_construct(
            construct,
            #[inline(always)]
            |list| arrays.decode(count, construct.kind, construct.site, list),
            |item, address| arrays.give_back(item, address),
        );
    }
}

/// A region without `teams` arrives as -1.
fn team_count(teams: u32) -> u32 {
    if teams == u32::MAX { 1 } else { teams }
}

#[inline(never)]
unsafe fn region(
    site: usize,
    device: i64,
    teams: i32,
    threads: i32,
    key: usize,
    arguments: *const KernelArguments,
) -> i32 {
    // SAFETY: only the fields that the block's version has are read, and the arrays are the
    // compiler's.
    unsafe {
        let (version, mut count, arrays) =
            ((*arguments).version, (*arguments).count as usize, &(*arguments).arrays);
        let convention = match version {
            3 => Convention::EnvironmentFirst,
            ..3 => Convention::NoEnvironment,
            4 => Convention::Packed,
            NEWEST_VERSION => Convention::Indirect,
            _ => refuse_version(version, Site(site)),
        };
        if version >= 4 {
            // The last element is the place for the launch environment.
            count = count.saturating_sub(1);
        }
        let trip_count = (*arguments).trip_count;
        let mut launch = if version >= 2 {
            let KernelArguments { flags, teams, threads, shared_bytes, .. } = *arguments;
            Launch { key, convention, teams, threads, trip_count, shared_bytes, flags }
        } else {
            let (teams, threads) = ([teams as u32, 0, 0], [threads.max(0) as u32, 0, 0]);
            Launch { key, convention, teams, threads, trip_count, shared_bytes: 0, flags: 0 }
        };
        launch.teams[0] = team_count(launch.teams[0]);
        let (kind, nowait) = (ConstructKind::Region, launch.flags & NOWAIT != 0);
        let construct = Construct { kind, site: Site(site), device, nowait };
        let plain = arrays.plain(count);
        let list = |kind, list: &mut _| arrays.decode(count, kind, construct.site, list);
        let ran = davit_omp::target_region(&construct, &launch, plain.as_ref(), list);
        if ran { 0 } else { RUN_ON_HOST }
    }
}

#[cold]
fn refuse_version(version: u32, site: Site) -> ! {
    let what = format!(
        "the program passes kernel arguments of version {version}, and davit knows up to {NEWEST_VERSION}"
    );
    davit_omp::refuse(what, super::NEWER_COMPILER, site)
}

/// The launch calls from before there was an argument block.
unsafe fn old_region(
    site: usize,
    device: i64,
    key: usize,
    count: u32,
    arrays: Arrays,
    teams: i32,
    threads: i32,
) -> i32 {
    let arguments = KernelArguments {
        version: 1,
        count,
        arrays,
        trip_count: 0,
        flags: 0,
        teams: [0; 3],
        threads: [0; 3],
        shared_bytes: 0,
    };
    // SAFETY: the arrays are the compiler's.
    unsafe { region(site, device, teams, threads, key, &arguments) }
}

/// The three forms of each data call. The dependence lists that follow in the `nowait` forms are
/// always empty, so they are not declared.
macro_rules! data_calls {
    ($($kind:ident: $plain:ident, $nowait:ident, $old:ident;)*) => {$(entry_points! {
        fn $plain(
            site: usize, device: i64, count: i32, bases: *mut usize, begins: *const usize,
            sizes: *const usize, types: *const u64, names: *const usize, mappers: *const Option<Mapper>,
        ) {
            // SAFETY: the arrays are the compiler's, with `count` items each.
            unsafe { data(ConstructKind::$kind, false, site, device, count, Arrays { bases, begins, sizes, types, names, mappers }) };
        }

        fn $nowait(
            site: usize, device: i64, count: i32, bases: *mut usize, begins: *const usize,
            sizes: *const usize, types: *const u64, names: *const usize, mappers: *const Option<Mapper>,
        ) {
            // SAFETY: the arrays are the compiler's, with `count` items each.
            unsafe { data(ConstructKind::$kind, true, site, device, count, Arrays { bases, begins, sizes, types, names, mappers }) };
        }

        fn $old(device: i64, count: i32, bases: *mut usize, begins: *const usize, sizes: *const usize, types: *const u64) {
            // SAFETY: the arrays are the same, and names and mappers are optional.
            unsafe { $plain(0, device, count, bases, begins, sizes, types, null(), null()) };
        }
    })*};
}

data_calls! {
    Enter: __tgt_target_data_begin_mapper, __tgt_target_data_begin_nowait_mapper, __tgt_target_data_begin;
    Exit: __tgt_target_data_end_mapper, __tgt_target_data_end_nowait_mapper, __tgt_target_data_end;
    Update: __tgt_target_data_update_mapper, __tgt_target_data_update_nowait_mapper, __tgt_target_data_update;
}

entry_points! {
    fn __tgt_target_kernel(site: usize, device: i64, teams: i32, threads: i32, key: usize, arguments: *const KernelArguments) -> i32 {
        // SAFETY: the argument block and its arrays are the compiler's.
        unsafe { region(site, device, teams, threads, key, arguments) }
    }

    fn __tgt_target_teams_mapper(
        site: usize, device: i64, key: usize, count: u32, bases: *mut usize, begins: *const usize,
        sizes: *const usize, types: *const u64, names: *const usize, mappers: *const Option<Mapper>,
        teams: i32, threads: i32,
    ) -> i32 {
        // SAFETY: the arrays are the compiler's, with `count` items each.
        unsafe { old_region(site, device, key, count, Arrays { bases, begins, sizes, types, names, mappers }, teams, threads) }
    }

    fn __tgt_target_mapper(
        site: usize, device: i64, key: usize, count: u32, bases: *mut usize, begins: *const usize,
        sizes: *const usize, types: *const u64, names: *const usize, mappers: *const Option<Mapper>,
    ) -> i32 {
        // SAFETY: the arrays are passed on as they came.
        unsafe { __tgt_target_teams_mapper(site, device, key, count, bases, begins, sizes, types, names, mappers, -1, 0) }
    }

    fn __tgt_target_teams(
        device: i64, key: usize, count: u32, bases: *mut usize, begins: *const usize,
        sizes: *const usize, types: *const u64, teams: i32, threads: i32,
    ) -> i32 {
        // SAFETY: the arrays are passed on as they came.
        unsafe { __tgt_target_teams_mapper(0, device, key, count, bases, begins, sizes, types, null(), null(), teams, threads) }
    }

    fn __tgt_target(
        device: i64, key: usize, count: u32, bases: *mut usize, begins: *const usize,
        sizes: *const usize, types: *const u64,
    ) -> i32 {
        // SAFETY: the arrays are passed on as they came.
        unsafe { __tgt_target_teams(device, key, count, bases, begins, sizes, types, -1, 0) }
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

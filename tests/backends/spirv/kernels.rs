//! Arguments, symbols and threads.

use davit::{Arguments, Reply, SymbolKind};

use super::*;

#[test]
fn a_block_is_split_as_a_c_struct_of_the_parameters() {
    #[repr(C)]
    struct Padded(i8, f64, [i16; 3]);
    #[repr(C, packed)]
    struct Packed(i8, i32);
    #[repr(C, align(32))]
    struct Aligned(i32);
    #[repr(C, align(16))]
    struct Float3([f32; 3]);
    #[repr(C, align(8))]
    struct Int2([i32; 2]);
    #[repr(C)]
    struct Nested(Packed, Int2, usize);
    #[repr(C)]
    struct Block(i8, Padded, Packed, Aligned, Float3, Nested, usize, u16);

    on_each_driver(|| {
        let kernel = load(&image("kernels.cl")).unwrap().kernel("shapes").unwrap();
        let pointee = device().buffer_from(&[11]).unwrap();
        let mut out = device().buffer::<i64>(MemoryKind::Managed, 12).unwrap();
        let block = Block(
            1,
            Padded(2, 3.0, [0, 0, 4]),
            Packed(5, 6),
            Aligned(7),
            Float3([0.0, 0.0, 8.0]),
            Nested(Packed(0, 9), Int2([0, 10]), pointee.address()),
            out.address(),
            12,
        );
        let grid = Grid::SINGLE.with_shared_bytes(8);
        // SAFETY: the bytes are only copied, and they match the parameters.
        unsafe {
            let bytes = std::slice::from_raw_parts((&raw const block).cast(), size_of::<Block>());
            kernel.run(&grid, Arguments::Block(bytes)).unwrap();
        }
        assert_eq!(out.host_slice().unwrap(), [1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12]);
    });
}

#[test]
fn a_pointer_argument_may_lie_outside_every_allocation() {
    on_each_driver(|| {
        let kernel = load(&image("kernels.cl")).unwrap().kernel("store").unwrap();
        let mut out = device().buffer::<u64>(MemoryKind::Host, 1).unwrap();
        // OpenMP passes such a base for `map(a[100000:1])`.
        let words = [out.address() as u64 - 8 * 100_000, 100_000, 77];
        // SAFETY: the index leads back into the buffer.
        unsafe { kernel.run(&Grid::SINGLE, Arguments::Words(&words)) }.unwrap();
        assert_eq!(out.host_slice().unwrap(), [77]);
    });
}

#[test]
fn threads_that_share_a_kernel_keep_their_own_arguments() {
    const THREADS: u32 = 4;
    const LAUNCHES: u32 = 200;
    on_each_driver(|| {
        let kernel = load(&image("kernels.cl")).unwrap().kernel("store").unwrap();
        let count = THREADS * LAUNCHES;
        let mut out = device().buffer::<u64>(MemoryKind::Host, count as usize).unwrap();
        let launch_all = |thread| {
            let queue = device().create_queue().unwrap();
            for index in thread * LAUNCHES..(thread + 1) * LAUNCHES {
                let args = Args::new().buffer(&out).value(index).value(u64::from(index) << 32);
                // SAFETY: the index is within the buffer.
                unsafe { queue.launch(&kernel, &Grid::new([1], [1 + thread]), &args) }.unwrap();
            }
            queue.synchronize().unwrap();
        };
        std::thread::scope(|scope| {
            (0..THREADS).for_each(|t| drop(scope.spawn(move || launch_all(t))))
        });
        assert!(
            out.host_slice().unwrap().iter().copied().eq((0..count.into()).map(|i: u64| i << 32))
        );
    });
}

#[test]
fn exported_variables_are_found_read_and_filled() {
    on_each_driver(|| {
        let program = load(&image("kernels.cl")).unwrap();
        let queue = device().create_queue().unwrap();
        assert_eq!(queue.read(&program.global::<i16>("table").unwrap()).unwrap(), [10, 20, 30]);
        queue.fill(&program.global::<i32>("counter").unwrap(), 500).unwrap();
        queue.synchronize().unwrap();
        assert_eq!(bump(&program), Ok(510));
        for absent in ["hidden", "nul\0"] {
            assert_refused(program.symbol(absent), ErrorKind::NotFound, absent);
        }
        assert_refused(program.kernel("__davit_addresses"), ErrorKind::NotFound, "no kernel");
    });
}

#[test]
fn a_variable_and_a_function_are_found_by_name_and_used() {
    for driver in [Driver::LevelZero, Driver::Intel] {
        driver.test(|| {
            let flags = ["-mllvm", "--spirv-ext=+SPV_INTEL_function_pointers"];
            let program = load(&spirv(&repository("tests/spirv/indirect.c"), &flags)).unwrap();
            let [variable, function] = ["offset", "add_offset"].map(|n| program.symbol(n).unwrap());
            assert_eq!((variable.kind, variable.bytes), (SymbolKind::Variable, 4));
            assert_eq!(function.kind, SymbolKind::Function);

            let queue = device().create_queue().unwrap();
            queue.write(&program.global::<i32>("offset").unwrap(), [2000]).unwrap();
            queue.synchronize().unwrap();
            let value = device().buffer_from(&[5]).unwrap();
            let args = Args::new().value(function.address).buffer(&value);
            run(&program.kernel("call").unwrap(), Grid::SINGLE, args).unwrap();
            assert_eq!(queue.read(&value).unwrap(), [2005]);
        });
    }
}

#[test]
fn pocl_names_the_extension_that_function_addresses_need() {
    Driver::Pocl.test(|| {
        let found = load(&image("kernels.cl")).unwrap().symbol("triple");
        assert_refused(found, ErrorKind::Unsupported, "cl_intel_function_pointers");
    });
}

#[test]
fn more_work_items_than_ports_call_the_host() {
    on_each_driver(|| {
        device().platform().register_rpc_callback(|port| {
            port.reply(|packet| packet[0] += 1).map(|()| Reply::Handled)
        });
        let kernel = load(&image("crowd.c")).unwrap().kernel("crowd").unwrap();
        let out = device().buffer_from(&[0_u64; 256]).unwrap();
        run(&kernel, Grid::new([4], [64]), Args::new().buffer(&out)).unwrap();
        let expected: Vec<_> = (0..256).map(|id| if id % 3 == 0 { 0 } else { id + 1 }).collect();
        assert_eq!(device().create_queue().unwrap().read(&out).unwrap(), expected);
    });
}

#[test]
fn a_constant_is_never_found_at_the_address_that_it_holds() {
    let has_its_value = |program: &Program, name, value: i64| {
        let (mut copy, from) = (0_i64, program.symbol(name)?.address);
        let (direction, to) = (davit::Direction::ToHost, &raw mut copy as usize);
        // SAFETY: both sides have 8 bytes.
        unsafe { device().copy_raw(&davit::Transfer { direction, to, from, bytes: 8 }) }?;
        Ok(copy == value)
    };
    for driver in Driver::ALL {
        driver.test(|| {
            let program = load(&image("constants.c")).unwrap();
            assert_eq!(has_its_value(&program, "plain", 2), Ok(true));
            match has_its_value(&program, "pointing", 3) {
                found if driver == Driver::Pocl => {
                    assert_refused(found, ErrorKind::Unsupported, "`pointing`")
                }
                found => assert_eq!(found, Ok(true)),
            }
        });
    }
}

//! Parsing, linking, queries and line information.

use davit_ptx::{
    Device, FaultKind, Launch, LaunchError, LoadError, LoadErrorKind, Module, Ptx, Source,
};

use crate::rig::{PREAMBLE, Rig, assert_valid, entry, fault_of, shape};

fn load(texts: &[&str]) -> Result<Rig, LoadError> {
    let device = Device::new().unwrap();
    let texts = texts.iter().map(|it| format!("{PREAMBLE}{it}").into()).collect();
    Ok(Rig { module: Module::load(&device, texts)?, device })
}

#[test]
fn errors_give_their_line_and_cause() {
    use LoadErrorKind::*;
    let cases = [
        ("\n.global .u32 x = 1 2;", Malformed, 5, "expected `;`, found a number"),
        (".global .u32 x[1] = {1, 2};", Malformed, 4, "the initializer has too many values"),
        (".global .u8 x[0x7fffffffffffffff][4];", Malformed, 4, "`x` is too large"),
        (".entry k() {\n ret;", Malformed, 4, "this `{` is never closed"),
        (".entry k() { /*\n*/ add.u32 %r, 1, 2; }", Malformed, 5, "`%r` is not declared"),
        (".entry k() { .reg .u32 r; add.u32 r, 1; }", Malformed, 4, "expected 3 operands, found 2"),
        (
            ".entry k() { .reg .u32 r; add.u64 r, 1, 2; }",
            Malformed,
            4,
            "an operand does not have the instruction's type",
        ),
        (".entry k() {\n\n bra nowhere; }", Malformed, 6, "the label `nowhere` is not defined"),
        (
            ".entry k() { .reg .u32 r; add.new.u32 r, 1, 2; }",
            Unsupported,
            4,
            "the instruction `add.new.u32` is not supported",
        ),
        (".extern .func f(); .entry k() { call f; }", Link, 4, "the function `f` is not defined"),
    ];
    for (text, kind, line, cause) in cases {
        let error = load(&[text]).and_then(|it| it.module.kernel("k").map(drop)).unwrap_err();
        assert_eq!(error, LoadError { kind, text: 0, line, cause: cause.into() });
    }
}

#[test]
fn only_kernels_that_reach_a_missing_instruction_are_refused() {
    let rig = Rig::new(
        ".func copy() { cp.async.wait_all; ret; } .global .u64 pointer = copy;
        .entry direct() { call copy; } .entry indirect() { .reg .u64 p; ld.global.u64 p, [pointer]; }",
        "st.u32 [%mine], 1;",
    );
    rig.gives(1, 1, |_| 1);
    for name in ["direct", "indirect"] {
        let error = rig.module.kernel(name).err().unwrap();
        assert_eq!(
            error.to_string(),
            "PTX line 4: the instruction `cp.async.wait_all` is not supported"
        );
    }
    assert!(rig.module.kernel("copy").unwrap().is_none());
}

#[test]
fn texts_are_linked_by_their_directives() {
    let get = |linkage, name| {
        format!(
            "{linkage} .func (.param .b32 r) {name}() {{ .reg .b32 v; ld.global.u32 v, [own]; st.param.b32 [r], v; ret; }}"
        )
    };
    let kernel = entry(
        "k",
        "call (%r0), get; call (%r1), other; ld.global.u32 %r2, [own]; ld.global.u32 %r3, [far];
        st.v4.u32 [%out], {%r0, %r1, %r2, %r3};",
    );
    let first = format!(
        ".global .u32 own = 1; .common .global .u8 pool[4]; .extern .global .u32 far;
        .extern .func (.param .b32 r) other(); {} {kernel}",
        get(".weak", "get")
    );
    let second = format!(
        ".global .u32 own = 2; .common .global .u8 pool[9]; .visible .global .u32 far = 3; {} {}",
        get(".visible", "get"),
        get(".weak", "other")
    );
    for text in [&first, &second] {
        assert_valid(&format!("{PREAMBLE}{text}"));
    }
    let rig = load(&[&first, &second]).unwrap();
    assert_eq!(rig.words(shape(1, 1), 4), [2, 2, 1, 3]);
    assert_eq!(rig.module.global("pool").unwrap().bytes, 9);
    let error = load(&[&second, &second]).err().unwrap();
    assert_eq!(error.to_string(), "PTX line 4 of text 2: `get` is defined twice");
}

#[test]
fn layouts_and_variables_can_be_queried() {
    let Rig { device, module } = Rig::new(
        ".const .u16 grid[2][3] = {{1}, {4, 5}}; .shared .b8 unused[99];
        .global .u64 links[2] = {generic(grid)+6, 7}; .global .attribute(.managed) .u32 both = 8;
        .entry mixed(.param .u8 a, .param .align 16 .b8 b[20], .param .u64 .ptr .align 64 c) .maxntid 8, 4
        { .shared .b8 tile[40]; st.shared.u8 [tile], 1; }",
        "",
    );
    let kernel = module.kernel("mixed").unwrap().unwrap();
    assert_eq!(kernel.parameters(), [0..1, 16..36, 40..48]);
    assert_eq!((kernel.max_block_threads(), kernel.shared_bytes(), module.target()), (32, 40, 90));
    for (threads, bytes, is_refused) in
        [(32, 56, false), (33, 48, true), (0, 48, true), (1, 47, true)]
    {
        let outcome = kernel.launch(&Launch { arguments: &[0; 56][..bytes], ..shape(1, threads) });
        assert_eq!(matches!(outcome, Err(LaunchError::Refused(_))), is_refused);
    }
    let [grid, links, both] = ["grid", "links", "both"].map(|it| module.global(it).unwrap());
    let (mut cells, mut words) = ([9u16; 6], [0u64; 2]);
    device.read(grid.address, bytemuck::cast_slice_mut(&mut cells)).unwrap();
    device.read(links.address, bytemuck::cast_slice_mut(&mut words)).unwrap();
    assert_eq!((cells, words), ([1, 0, 0, 4, 5, 0], [grid.address + 6, 7]));
    assert!(grid.is_constant && !links.is_constant && both.is_managed);
    // SAFETY: the host can read a managed variable at its address.
    assert_eq!(unsafe { *(both.address as *const u32) }, 8);
    let address = grid.address;
    drop((kernel, module));
    assert_eq!(device.object(address), None);
}

#[test]
fn a_fault_has_its_source_lines_with_inlined_calls() {
    let rig = Rig::new(
        r#".file 1 "main.c"
        .file 2 "helper.h"
        .func outer() {
        .loc 1 20 3
        .loc 2 7 9, function_name name, inlined_at 1 20 3
        trap; }
        .section .debug_str { name:
        .b8 105, 110, 0
        }"#,
        ".loc 1 30 1\n call outer;",
    );
    let text = "the kernel trapped (block [0, 0, 0], thread [0, 0, 0])
  in in at helper.h:7\n  in outer at main.c:20\n  in k at main.c:30";
    assert_eq!(rig.fault(shape(1, 1)).to_string(), text);
}

#[test]
fn the_text_of_a_cubin_gets_its_lines_from_the_caller() {
    let text = format!("{PREAMBLE}.entry k() {{ // comment\ntrap;\n}}\n").replace('\n', "\0");
    let source = |line| Some(Source { file: "a.c".into(), line: line * 10, column: 0 });
    let ptx = Ptx { text, source_map: Some(Box::new(source)) };
    let module = Module::load(&Device::new().unwrap(), vec![ptx]).unwrap();
    let fault = fault_of(module.kernel("k").unwrap().unwrap().launch(&shape(1, 1)));
    assert_eq!(
        (fault.kind, fault.stack[0].ptx_line, &fault.stack[0].source),
        (FaultKind::Trap, 5, &source(5))
    );
}

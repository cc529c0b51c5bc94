//! The thin library behind each SONAME. rustc cannot give a cdylib's exports a version node, so
//! `cc` links one jump for each name in an export list.

use std::fs;
use std::path::Path;
use std::process::Command;

pub struct Front {
    pub soname: &'static str,
    /// A file with a line for each export: `NAME`, which jumps to the core's `davit_NAME`, or
    /// `NAME OTHER`, which jumps to `davit_OTHER`.
    pub exports: &'static str,
    /// The name by which `-l` finds it.
    pub link_name: Option<&'static str>,
}

impl Front {
    /// Links the library into `out`, which holds the core.
    pub fn link(&self, export_lists: &Path, out: &Path, core: &str) {
        let list = fs::read_to_string(export_lists.join(self.exports)).expect("an export list");
        let mut assembly = String::from(".section .note.GNU-stack,\"\",@progbits\n.text\n");
        let mut names = String::new();
        for line in list.lines().filter(|line| !line.is_empty() && !line.starts_with('#')) {
            let (name, target) = line.split_once(' ').unwrap_or((line, line));
            assembly += &format!(
                ".globl {name}\n.type {name},@function\n.p2align 3\n\
                 {name}: jmp *davit_{target}@GOTPCREL(%rip)\n.size {name},.-{name}\n"
            );
            names += &format!("{name}; ");
        }
        if self.soname.starts_with("libomptarget") {
            assembly += &joining_global_scope(self.soname);
        }
        if self.soname.starts_with("libLLVMOffload") {
            assembly += &refusing_a_rival(self.soname);
        }
        let versions = format!("VERS1.0 {{ global: {names} local: *; }};\n");
        fs::write(out.join("front.s"), assembly).expect("OUT_DIR is writable");
        fs::write(out.join("front.map"), versions).expect("OUT_DIR is writable");
        crate::succeed(
            Command::new("cc")
                .args(["-shared", "-nostdlib", "front.s", "-o", self.soname, "-L."])
                .args([&format!("-l:{core}"), "-Wl,--as-needed", "-ldl", "-lc"])
                .arg(format!("-Wl,-soname,{}", self.soname))
                .arg("-Wl,--version-script=front.map,--no-undefined,-z,nodelete,-z,noseparate-code")
                .arg("-Wl,--enable-new-dtags,-rpath,$ORIGIN")
                .current_dir(out),
        );
    }
}

/// A constructor that opens the library again with `RTLD_GLOBAL`. libomp looks for libomptarget's
/// routines by name, and would otherwise miss one that a plugin brought, and count no devices.
fn joining_global_scope(soname: &str) -> String {
    const LAZY_NOLOAD_GLOBAL: u32 = 0x1 | 0x4 | 0x100;
    constructor(soname, &format!("mov ${LAZY_NOLOAD_GLOBAL},%esi\njmp *dlopen@GOTPCREL(%rip)"))
}

/// A constructor that shows the core which `olLaunchKernel` the library's clients are bound to.
/// Releases give it different parameters under one name and version, and the first one loaded wins.
fn refusing_a_rival(soname: &str) -> String {
    constructor(
        soname,
        "mov olLaunchKernel@GOTPCREL(%rip),%rsi\njmp *davit_refuse_rival@GOTPCREL(%rip)",
    )
}

/// A constructor whose code starts with the SONAME as its first argument.
fn constructor(soname: &str, code: &str) -> String {
    format!(
        ".Lstart: lea .Lsoname(%rip),%rdi\n{code}\n\
         .section .rodata\n.Lsoname: .asciz \"{soname}\"\n\
         .section .init_array,\"aw\"\n.p2align 3\n.quad .Lstart\n"
    )
}

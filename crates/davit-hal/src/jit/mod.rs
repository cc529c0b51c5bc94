//! Compiling LLVM bitcode for the device at hand, as a program built with `-fopenmp-target-jit` needs.
//!
//! The user's own clang does it, in a child process. It must be of the release that wrote the
//! bitcode: a later one aborts on some of it. Results are cached by the bitcode and the options, so a
//! machine that has the result needs no compiler.

mod clang;

use std::borrow::Cow;
use std::fs;
use std::path::{Path, PathBuf};

use clang::{Clang, Scratch};
use davit_process::setting::{
    LIBOMPTARGET_JIT_OPT_LEVEL, LIBOMPTARGET_JIT_POST_OPT_IR_MODULE,
    LIBOMPTARGET_JIT_PRE_OPT_IR_MODULE, LIBOMPTARGET_JIT_REPLACEMENT_MODULE,
    LIBOMPTARGET_JIT_REPLACEMENT_OBJECT, LIBOMPTARGET_JIT_SKIP_OPT, Setting,
};

use crate::image::Format;
use crate::image::bitcode::{Bitcode, Target};
use crate::{Error, ErrorKind, Result, cache};

/// For bitcode that names no processor, on the software GPU.
const DEFAULT_PROCESSOR: &str = "sm_80";

/// The image itself or, if it is bitcode, the PTX or the code object that it compiles to. Without a
/// `device`, it is compiled for the processor that it was built for.
pub(crate) fn compiled<'a>(image: &'a [u8], device: Option<&str>) -> Result<Cow<'a, [u8]>> {
    if Format::of(image) != Format::Bitcode {
        return Ok(image.into());
    }
    let bitcode = Bitcode::read(image)?;
    let (is_amd, choices) = (bitcode.target() == Some(Target::Amdgcn), choices(&bitcode, device));
    let replacement = read_file(&LIBOMPTARGET_JIT_REPLACEMENT_MODULE)?;
    let job = Job {
        module: replacement.as_deref().unwrap_or(image),
        bitcode: &bitcode,
        is_amd,
        level: format!("-O{}", LIBOMPTARGET_JIT_OPT_LEVEL.get_or_default()),
        optimizes: !LIBOMPTARGET_JIT_SKIP_OPT.get_or_default(),
    };
    if let Some(object) = read_file(&LIBOMPTARGET_JIT_REPLACEMENT_OBJECT)? {
        return if is_amd {
            job.link(&Clang::find(bitcode.release)?, &object, choices[0].processor)
        } else {
            Ok(object)
        }
        .map(Cow::Owned);
    }
    job.write_ir(&LIBOMPTARGET_JIT_PRE_OPT_IR_MODULE, choices[0], false)?;
    job.write_ir(&LIBOMPTARGET_JIT_POST_OPT_IR_MODULE, choices[0], job.optimizes)?;
    let options = format!("jit {} {choices:?} {} {}", bitcode.triple, job.level, job.optimizes);
    let code = cache::built_once(&[options.as_bytes(), job.module], || {
        let clang = Clang::find(bitcode.release)?;
        let mut outcomes = choices.iter().map(|&machine| job.compile(&clang, machine));
        let first = outcomes.next().expect("there is a choice");
        first.or_else(|cause| outcomes.find_map(Result::ok).ok_or(cause))
    });
    code.map(Cow::Owned)
}

/// What code is generated for.
#[derive(Clone, Copy, Debug, PartialEq)]
struct Machine<'a> {
    processor: &'a str,
    ptx_version: Option<u32>,
}

/// The machines to try, best first.
fn choices<'a>(bitcode: &'a Bitcode, device: Option<&'a str>) -> Vec<Machine<'a>> {
    let (own, ptx_version) = (bitcode.processor.as_deref(), bitcode.ptx_version);
    let [at_hand, built_for] =
        [device.or(own), own.or(device)].map(|it| it.unwrap_or(DEFAULT_PROCESSOR));
    let mut choices = match bitcode.target() {
        // AMD's functions keep their own processor whatever the compiler is told.
        Some(Target::Amdgcn) => vec![Machine { processor: built_for, ptx_version: None }],
        _ => vec![
            // The oldest PTX that the processor has suits the most drivers, but lacks `alloca`, say.
            Machine { processor: at_hand, ptx_version: device.map_or(ptx_version, |_| None) },
            Machine { processor: at_hand, ptx_version },
            // The device may be newer than the compiler. Its driver then finishes the job.
            Machine { processor: built_for, ptx_version },
        ],
    };
    choices.dedup();
    choices
}

fn unusable_file(setting: &Setting<PathBuf>, path: &Path, cause: &std::io::Error) -> Error {
    let message = format!("{} names {path:?}: {cause}", setting.name);
    Error::new(ErrorKind::InvalidArgument, message)
}

fn read_file(setting: &Setting<PathBuf>) -> Result<Option<Vec<u8>>> {
    let read =
        |path: PathBuf| fs::read(&path).map_err(|cause| unusable_file(setting, &path, &cause));
    setting.get().map(read).transpose()
}

struct Job<'a> {
    /// Bitcode, or IR as text.
    module: &'a [u8],
    bitcode: &'a Bitcode,
    is_amd: bool,
    level: String,
    optimizes: bool,
}

impl Job<'_> {
    /// Runs clang's compiler proper, which unlike its driver looks for no vendor's toolkit.
    fn translate(
        &self,
        clang: &Clang,
        machine: Machine<'_>,
        optimizes: bool,
        action: &str,
    ) -> Result<Vec<u8>> {
        let mut target = vec!["-triple", &self.bitcode.triple, "-target-cpu", machine.processor];
        let feature = machine.ptx_version.map(|version| format!("+ptx{version}"));
        target.extend(feature.iter().flat_map(|feature| ["-target-feature", feature]));
        let options = [action, &self.level, "-w", "-mrelocation-model", "pic", "-x", "ir"];
        // `ptxas` does not know the form of `.file` that names a folder.
        target.push("-fno-dwarf-directory-asm");
        let passes = if optimizes { &[][..] } else { &["-disable-llvm-passes"] };
        clang.convert(
            &[&["-cc1"], &target[..], passes, &options].concat(),
            self.module,
            Scratch::new("input.bc")?,
        )
    }

    fn compile(&self, clang: &Clang, machine: Machine<'_>) -> Result<Vec<u8>> {
        if !self.is_amd {
            return self.translate(clang, machine, self.optimizes, "-S");
        }
        self.link(
            clang,
            &self.translate(clang, machine, self.optimizes, "-emit-obj")?,
            machine.processor,
        )
    }

    /// The driver finds `ld.lld`, and names it if it is missing.
    fn link(&self, clang: &Clang, object: &[u8], processor: &str) -> Result<Vec<u8>> {
        let target = [format!("--target={}", self.bitcode.triple), format!("-mcpu={processor}")];
        let arguments = ["--no-default-config", &target[0], &target[1], "-nogpulib"];
        clang.convert(&arguments, object, Scratch::new("input.o")?)
    }

    fn write_ir(
        &self,
        setting: &Setting<PathBuf>,
        machine: Machine<'_>,
        optimizes: bool,
    ) -> Result<()> {
        let Some(path) = setting.get() else { return Ok(()) };
        let text =
            self.translate(&Clang::find(self.bitcode.release)?, machine, optimizes, "-emit-llvm")?;
        fs::write(&path, text).map_err(|cause| unusable_file(setting, &path, &cause))
    }
}

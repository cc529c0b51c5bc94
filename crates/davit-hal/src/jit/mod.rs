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
    let (own, is_amd) = (bitcode.processor.as_deref(), bitcode.target() == Some(Target::Amdgcn));
    // AMD's functions keep their own processor whatever the compiler is told. PTX for the image's
    // processor serves a device that is newer than the compiler, as the driver finishes it.
    let choices = if is_amd { [own.or(device), None] } else { [device, own] };
    let mut processors: Vec<_> = choices.into_iter().flatten().collect();
    processors.dedup();
    if processors.is_empty() {
        processors.push(DEFAULT_PROCESSOR);
    }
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
            job.link(&Clang::find(bitcode.release)?, &object, processors[0])
        } else {
            Ok(object)
        }
        .map(Cow::Owned);
    }
    job.write_ir(&LIBOMPTARGET_JIT_PRE_OPT_IR_MODULE, processors[0], false)?;
    job.write_ir(&LIBOMPTARGET_JIT_POST_OPT_IR_MODULE, processors[0], job.optimizes)?;
    let options = format!("jit {} {processors:?} {} {}", bitcode.triple, job.level, job.optimizes);
    let code = cache::built_once(&[options.as_bytes(), job.module], || {
        let clang = Clang::find(bitcode.release)?;
        job.compile(&clang, processors[0]).or_else(|cause| {
            processors.get(1).and_then(|own| job.compile(&clang, own).ok()).ok_or(cause)
        })
    });
    code.map(Cow::Owned)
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
        processor: &str,
        optimizes: bool,
        action: &str,
    ) -> Result<Vec<u8>> {
        let target = ["-triple", &self.bitcode.triple, "-target-cpu", processor];
        let options = [action, &self.level, "-w", "-mrelocation-model", "pic", "-x", "ir"];
        let passes = if optimizes { &[][..] } else { &["-disable-llvm-passes"] };
        clang.convert(
            &[&["-cc1"], &target[..], passes, &options].concat(),
            self.module,
            Scratch::new("input.bc")?,
        )
    }

    fn compile(&self, clang: &Clang, processor: &str) -> Result<Vec<u8>> {
        if !self.is_amd {
            return self.translate(clang, processor, self.optimizes, "-S");
        }
        self.link(clang, &self.translate(clang, processor, self.optimizes, "-emit-obj")?, processor)
    }

    /// The driver finds `ld.lld`, and names it if it is missing.
    fn link(&self, clang: &Clang, object: &[u8], processor: &str) -> Result<Vec<u8>> {
        let target = [format!("--target={}", self.bitcode.triple), format!("-mcpu={processor}")];
        let arguments = ["--no-default-config", &target[0], &target[1], "-nogpulib"];
        clang.convert(&arguments, object, Scratch::new("input.o")?)
    }

    fn write_ir(&self, setting: &Setting<PathBuf>, processor: &str, optimizes: bool) -> Result<()> {
        let Some(path) = setting.get() else { return Ok(()) };
        let text = self.translate(
            &Clang::find(self.bitcode.release)?,
            processor,
            optimizes,
            "-emit-llvm",
        )?;
        fs::write(&path, text).map_err(|cause| unusable_file(setting, &path, &cause))
    }
}

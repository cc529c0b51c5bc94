//! Launching a kernel on the engine.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};

use davit_access::Sink;
use davit_process::pool;
use davit_ptx::{Executor, Launch, LaunchError, Module, Report, Serial};

use crate::{Arguments, Error, ErrorKind, Grid, Kernel, Result};

/// What all of a device's launches have in common.
pub(super) struct Options {
    pub(super) seed: Option<u64>,
    pub(super) stack_bytes: AtomicU32,
}

/// A kernel of the software GPU.
pub struct EmulatedKernel {
    pub(super) kernel: davit_ptx::Kernel,
    pub(super) module: Module,
    pub(super) options: Arc<Options>,
}

struct Pool;

impl Executor for Pool {
    fn width(&self) -> usize {
        pool::width() as usize
    }

    fn for_each(&self, count: usize, task: &(dyn Fn(usize) + Sync)) {
        pool::for_each(count, task);
    }
}

unsafe extern "C" {
    static stdout: *mut libc::FILE;
}

impl EmulatedKernel {
    /// The module that it is part of, which knows the places of its instructions.
    pub fn module(&self) -> &Module {
        &self.module
    }

    pub(super) fn run(&self, grid: &Grid, arguments: Arguments<'_>) -> Result<()> {
        self.launch(grid, arguments, None).map(drop).map_err(|cause| {
            let is_refusal = matches!(cause, LaunchError::Refused(_));
            let kind = if is_refusal { ErrorKind::InvalidSize } else { ErrorKind::KernelFault };
            Error::new(kind, cause.to_string())
        })
    }

    /// Runs it, and waits. With a sink the launch is checked. With a sink or a seed it stays on the
    /// calling thread, so that it repeats exactly.
    pub fn launch(
        &self,
        grid: &Grid,
        arguments: Arguments<'_>,
        sink: Option<&dyn Sink>,
    ) -> Result<Report, LaunchError> {
        let block = self.lay_out(arguments).map_err(LaunchError::Refused)?;
        let has_printed = AtomicBool::new(false);
        let print = |text: &[u8]| {
            has_printed.store(true, Relaxed);
            // SAFETY: the stream is the C library's own, and the text has this length.
            unsafe { libc::fwrite(text.as_ptr().cast(), 1, text.len(), stdout) };
        };
        let outcome = self.kernel.launch(&Launch {
            dynamic_shared_bytes: grid.shared_bytes.try_into().unwrap_or(u32::MAX),
            stack_bytes: self.options.stack_bytes.load(Relaxed),
            seed: self.options.seed.unwrap_or(0),
            executor: if self.options.seed.is_some() || sink.is_some() { &Serial } else { &Pool },
            output: &print,
            is_checked: sink.is_some(),
            sink,
            ..Launch::new(grid.groups, grid.group_size, &block)
        });
        if has_printed.into_inner() {
            // SAFETY: the stream is the C library's own.
            unsafe { libc::fflush(stdout) };
        }
        outcome
    }

    fn lay_out<'a>(&self, arguments: Arguments<'a>) -> Result<Cow<'a, [u8]>, String> {
        arguments.mismatch(self.kernel.parameters()).map_or(Ok(()), Err)?;
        let words = match arguments {
            Arguments::Block(block) => return Ok(block.into()),
            Arguments::Words(words) => words,
        };
        let mut block = vec![0; self.kernel.argument_bytes()];
        for (parameter, word) in self.kernel.parameters().iter().zip(words) {
            block[parameter.clone()].copy_from_slice(&word.to_le_bytes()[..parameter.len()]);
        }
        Ok(block.into())
    }
}

impl Kernel for EmulatedKernel {
    fn max_group_items(&self) -> u32 {
        self.kernel.max_block_threads()
    }

    fn shared_bytes(&self) -> usize {
        self.kernel.shared_bytes() as usize
    }

    fn best_group_items(&self, _: usize) -> Result<u32> {
        Ok(self.max_group_items().min(128))
    }

    fn argument_bytes(&self) -> Option<usize> {
        Some(self.kernel.argument_bytes())
    }

    fn parameters(&self) -> Option<&[Range<usize>]> {
        Some(self.kernel.parameters())
    }

    fn check_arguments(&self, arguments: Arguments<'_>) -> Result<()> {
        let mismatch = arguments.mismatch(self.kernel.parameters());
        mismatch.map_or(Ok(()), |cause| Err(Error::new(ErrorKind::InvalidSize, cause)))
    }
}

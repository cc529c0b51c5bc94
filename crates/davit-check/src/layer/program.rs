//! An image that a worker has loaded, and its kernels.

use davit_hal::{Arguments, Kernel, Program, Result, Stage, Symbol, SymbolKind};

use crate::checker::{self, with_session};
use crate::device_side::imported_functions;
use crate::protocol::Request;
use crate::strict::variables;

pub(super) struct StrictProgram {
    device: usize,
    image: usize,
    is_instrumented: bool,
    /// On the software GPU, a copy in this process. It never runs, but knows the kernels' limits.
    described: Option<Box<dyn Program>>,
}

impl StrictProgram {
    pub(super) fn load(
        device: usize,
        data: &[u8],
        described: Option<Box<dyn Program>>,
    ) -> Result<Self> {
        let image = checker::keep_image(data);
        let libraries = davit_process::loader::libraries().collect();
        let request = Request::Load { image, libraries, data };
        with_session(device, |session| session.load(&request))?;
        let is_instrumented = described.is_none()
            && imported_functions(data).iter().any(|name| name == "__tsan_init");
        Ok(Self { device, image, is_instrumented, described })
    }

    fn find(&self, name: &str) -> Result<Option<Symbol>> {
        with_session(self.device, |session| session.find(self.image, name))
    }
}

impl Program for StrictProgram {
    fn kernel(&self, name: &str) -> Result<Option<Box<dyn Kernel>>> {
        let described = match self.described.as_ref().map(|it| it.kernel(name)).transpose()? {
            Some(None) => return Ok(None),
            described => described.flatten(),
        };
        let function = self.find(name)?.filter(|symbol| symbol.kind == SymbolKind::Function);
        let is_instrumented = self.is_instrumented;
        Ok(function.map(|it| {
            Box::new(StrictKernel { address: it.address, is_instrumented, described }) as _
        }))
    }

    fn symbol(&self, name: &str) -> Result<Option<Symbol>> {
        Ok(self.find(name)?.inspect(|symbol| variables::note(self.device, self.image, symbol)))
    }

    /// The worker readies its own copy as it loads it.
    fn prepare(&self, stage: Stage) -> Result<Option<&'static str>> {
        self.described.as_ref().map_or(Ok(None), |it| it.prepare(stage))
    }
}

impl Drop for StrictProgram {
    fn drop(&mut self) {
        let _ = with_session(self.device, |s| s.load(&Request::Unload { image: self.image }));
        variables::forget(self.image);
        checker::drop_image(self.image);
    }
}

pub(super) struct StrictKernel {
    /// The function's address in the worker.
    pub(super) address: usize,
    pub(super) is_instrumented: bool,
    described: Option<Box<dyn Kernel>>,
}

impl Kernel for StrictKernel {
    fn max_group_items(&self) -> u32 {
        self.described.as_ref().map_or(1024, |it| it.max_group_items())
    }

    fn shared_bytes(&self) -> usize {
        self.described.as_ref().map_or(0, |it| it.shared_bytes())
    }

    fn best_group_items(&self, shared_bytes: usize) -> Result<u32> {
        self.described.as_ref().map_or(Ok(64), |it| it.best_group_items(shared_bytes))
    }

    fn parameters(&self) -> Option<&[std::ops::Range<usize>]> {
        self.described.as_ref()?.parameters()
    }

    fn check_arguments(&self, arguments: Arguments<'_>) -> Result<()> {
        self.described.as_ref().map_or(Ok(()), |it| it.check_arguments(arguments))
    }
}

//! Loading a module's image on a device exactly once, whichever threads need it.
//!
//! The usual way, that one thread loads while the others wait, would deadlock here. Loading a CPU image
//! needs the system loader's lock, and a waiting thread holds that lock if it offloads from a library's
//! constructor. Two threads may also begin with two images that import from each other. So a load has
//! three steps, and no thread waits for another that may yet need the loader or another image:
//!
//! | Step | What | Who |
//! |---|---|---|
//! | Prepare | Binds the image's imports, which loads the images that they are in. | Every thread, on a copy. It has no other effect, so the first result is kept and the rest are dropped. |
//! | Open | Has the system loader load it, which runs its constructors. | Every thread, on that one result. The loader makes one copy, under its own lock. |
//! | Finish | Finds its variables, tells the tools, and maps it. | One thread, while the others wait. |
//!
//! An image for a GPU, or for a device in another process, does not meet the system loader here. It is
//! loaded in the last step, however long that takes.

use std::sync::{Arc, OnceLock};

use davit::{Allocation, Program, StagedImage};
use davit_process::lock::{Mutex, Rank};

use super::image::Opened;
use super::linking::Links;
use super::{Image, Module, Source, constants, gpu_image};
use crate::device::{Device, cpu};
use crate::diagnostics::Failure;
use crate::events::{self, Event};
use crate::symbols;

/// A loaded image, or why it cannot be used.
pub(super) type Outcome = Result<Arc<Image>, Box<Failure>>;

/// What the threads that are loading one image share.
pub(super) struct Loading {
    prepared: OnceLock<Result<Prepared, Box<Failure>>>,
    /// Locked for the last step.
    is_finished: Mutex<bool>,
}

struct Prepared {
    source: Source,
    code: Code,
    links: Arc<Links>,
}

enum Code {
    /// A CPU image for this process.
    Staged(StagedImage),
    /// A CPU image for a device in another process.
    Isolated(Vec<u8>),
    /// The source's image, as it is.
    Gpu,
}

impl Loading {
    pub fn new() -> Self {
        Self { prepared: OnceLock::new(), is_finished: Mutex::new(Rank::ImageLoad, false) }
    }

    /// Takes part in the load until it is over. One thread calls `publish`, before any returns.
    /// A thread that finds the module's library being unloaded leaves at once instead.
    ///
    /// # Safety
    /// The module's images are trusted code, since their constructors run.
    pub unsafe fn complete(
        &self,
        module: &Module,
        device: &'static Device,
        caller: usize,
        publish: impl FnOnce(&Outcome),
    ) {
        let unusable = |cause| module.unusable_on(device, &cause);
        if self.prepared.get().is_none() {
            let Some(source) = module.source_for(device.device, caller) else { return };
            let _ = self
                .prepared
                .set(source.map_err(unusable).and_then(|it| Prepared::new(module, it, device)));
        }
        let prepared = self.prepared.wait().as_ref().map_err(Clone::clone);
        // SAFETY: the caller trusts the image.
        let opened = prepared.and_then(|it| Ok((it, unsafe { it.open() }.map_err(unusable)?)));

        let mut is_finished = self.is_finished.lock();
        if !std::mem::replace(&mut *is_finished, true) {
            // SAFETY: the caller trusts the image.
            publish(&opened.and_then(|(it, opened)| unsafe { it.finish(opened, module, device) }));
        }
    }
}

impl Prepared {
    fn new(module: &Module, source: Source, on: &'static Device) -> Result<Self, Box<Failure>> {
        if on.is_gpu {
            return Ok(Self { source, code: Code::Gpu, links: Arc::default() });
        }
        let unusable = |cause| module.unusable_on(on, &cause);
        let mut image = source.image.clone();
        constants::make_writable(&mut image, &source).map_err(unusable)?;
        let links = Arc::new(Links::bind(&mut image, module, on)?);
        let image = cpu::for_device(image, on).map_err(unusable)?;
        let code = match on.device.stage(&image).map_err(unusable)? {
            Some(staged) => Code::Staged(staged),
            None => Code::Isolated(image),
        };
        Ok(Self { source, code, links })
    }

    /// `None` unless the image is for the system loader.
    ///
    /// # Safety
    /// The image is trusted code.
    unsafe fn open(&self) -> davit::Result<Option<Opened>> {
        let Code::Staged(staged) = &self.code else { return Ok(None) };
        // SAFETY: the caller trusts the image.
        let program = unsafe { staged.load() }?;
        let start = program.symbol(symbols::LOAD_ADDRESS).ok();
        // SAFETY: an `Opened` drops this before its program.
        let attached = start.and_then(|start| unsafe { cpu::attach(start.address) });
        Ok(Some(Opened { _attached: attached, program, _memory: Vec::new() }))
    }

    /// # Safety
    /// The image is trusted code.
    unsafe fn finish(&self, opened: Option<Opened>, module: &Module, on: &Device) -> Outcome {
        let (source, unusable) = (&self.source, |cause| module.unusable_on(on, &cause));
        let plain = |(program, _memory): (Program, Vec<Allocation>)| Opened {
            _attached: None,
            program,
            _memory,
        };
        // SAFETY: the caller trusts the image.
        let opened = unsafe {
            match (opened, &self.code) {
                (Some(opened), _) => Ok(opened),
                (None, Code::Isolated(image)) => {
                    on.device.load(image).map(|it| plain((it, vec![])))
                }
                (None, _) => gpu_image::load(source, on).map(plain),
            }
        };
        let links = Arc::clone(&self.links);
        let image = opened.and_then(|it| Image::new(it, links, module, source, on));
        let image = Arc::new(image.map_err(unusable)?);
        events::emit(|| Event::ImageLoaded {
            device: on.number,
            module: module.id,
            path: module.path(),
            image: &source.image,
            program: image.program(),
            variables: &image.variables.defined,
            entries: &source.data,
        });
        Ok(image)
    }
}

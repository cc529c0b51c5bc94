//! The checks that every device must pass, written against the public API alone.
//!
//! The kernels are written once, in `kernels/`, over `davit/device.h`. To cover a new kind of
//! device, add a port of that header and an entry in `images.rs`. This crate is an implementation
//! detail of `davit selftest` and promises no stable interface.

mod images;
mod kernels;
mod memory;
mod queues;
mod rpc;

use std::fmt::Debug;

use davit::{Args, Device, Error, ErrorKind, Grid, Kernel, Program, Queue, Result};
pub use images::Images;

/// One named property of a device.
#[derive(Clone, Copy)]
pub struct Check {
    /// What it shows, in a few words.
    pub name: &'static str,
    body: fn(&Bench) -> Result<()>,
}

/// How a check went.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// The device did as it must.
    Passed,
    /// The device or its driver says that it lacks the feature, for this reason.
    Unsupported(String),
    /// The device went wrong in this way.
    Failed(String),
}

/// Every check.
pub fn checks() -> impl Iterator<Item = Check> {
    let all = [memory::CHECKS, kernels::CHECKS, queues::CHECKS, rpc::CHECKS];
    all.into_iter().flatten().map(|&(name, body)| Check { name, body })
}

type Checks = &'static [(&'static str, fn(&Bench) -> Result<()>)];

impl Check {
    /// Runs it on a new queue. Without images, a check that needs kernels is unsupported.
    pub fn run(self, device: Device, images: Option<Images>) -> Outcome {
        let outcome = device.create_queue().and_then(|queue| {
            let bench = Bench { device, queue, images };
            let outcome = (self.body)(&bench);
            outcome.and(bench.queue.synchronize())
        });
        match outcome {
            Ok(()) => Outcome::Passed,
            Err(cause) if cause.kind() == ErrorKind::Unsupported => {
                Outcome::Unsupported(cause.to_string())
            }
            Err(cause) => Outcome::Failed(cause.to_string()),
        }
    }
}

/// For tests: runs every check, and panics unless all pass but those named, which must be
/// unsupported.
pub fn assert_conforms(device: Device, images: Option<Images>, unsupported: &[&str]) {
    let surprises: Vec<_> = checks()
        .map(|check| (check.name, check.run(device, images)))
        .filter(|(name, outcome)| match outcome {
            Outcome::Passed => unsupported.contains(name),
            Outcome::Unsupported(_) => !unsupported.contains(name),
            Outcome::Failed(_) => true,
        })
        .collect();
    assert!(surprises.is_empty(), "{device:?}: {surprises:#?}");
}

/// What a check works with.
struct Bench {
    device: Device,
    queue: Queue,
    images: Option<Images>,
}

impl Bench {
    fn images(&self) -> Result<Images> {
        self.images.ok_or_else(|| {
            let architecture = &self.device.info().architecture;
            Error::new(
                ErrorKind::Unsupported,
                format!("no test kernels are built for {architecture}"),
            )
        })
    }

    fn load(&self, image: &[u8]) -> Result<Program> {
        // SAFETY: the image is built from this crate's kernels.
        unsafe { self.device.load(image) }
    }

    fn kernel(&self, name: &str) -> Result<Kernel> {
        self.load(self.images()?.compute)?.kernel(name)
    }

    fn launch(&self, kernel: &Kernel, grid: Grid, args: Args) -> Result<()> {
        // SAFETY: every check passes what its kernel takes, with buffers that fit the grid.
        unsafe { self.queue.launch(kernel, &grid, &args) }
    }
}

fn wrong(message: String) -> Error {
    Error::new(ErrorKind::Backend, message)
}

fn require(holds: bool, otherwise: &str) -> Result<()> {
    if holds { Ok(()) } else { Err(wrong(otherwise.into())) }
}

fn same<T: PartialEq + Debug>(found: &[T], expected: impl IntoIterator<Item = T>) -> Result<()> {
    let expected: Vec<_> = expected.into_iter().collect();
    match (0..found.len().max(expected.len())).find(|&at| found.get(at) != expected.get(at)) {
        Some(at) => {
            Err(wrong(format!("element {at} is {:?}, not {:?}", found.get(at), expected.get(at))))
        }
        None => Ok(()),
    }
}

/// Requires an error of this kind, whose message holds the text.
fn refused<T>(outcome: Result<T>, kind: ErrorKind, text: &str) -> Result<()> {
    match outcome {
        Err(cause) if cause.kind() == kind && cause.to_string().contains(text) => Ok(()),
        Err(cause) if cause.kind() == ErrorKind::Unsupported => Err(cause),
        Err(cause) => {
            Err(wrong(format!("expected {kind:?} about {text:?}, not {:?}: {cause}", cause.kind())))
        }
        Ok(_) => Err(wrong(format!("expected {kind:?} about {text:?}, but the call succeeded"))),
    }
}

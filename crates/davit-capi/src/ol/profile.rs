//! Shows calls and their work to the profiler. When that is off, each costs one load and branch.

use davit::{Device, Queue, Result};
pub(super) use davit_profile::Work;

use super::abi::{In, Location};
use super::devices::{self, Backends};
use super::failure::Outcome;
use super::session;

#[inline(always)]
pub(super) fn call(
    name: &'static str,
    location: In<Location>,
    body: impl FnOnce() -> Outcome,
) -> Outcome {
    if !davit_profile::start() {
        return body();
    }
    let (mut body, mut outcome) = (Some(body), Ok(()));
    davit_profile::api_call(name, source(location), &mut || {
        outcome = body.take().map_or(Ok(()), |body| body());
    });
    outcome
}

#[cold]
fn source(location: In<Location>) -> Option<davit_omp::Location> {
    let Location { function, file, line, column } = location.read("").ok()?;
    let [function, file] =
        [&function, &file].map(|text| text.text("").unwrap_or(c"").to_string_lossy().into());
    Some(davit_omp::Location { file, function, line, column })
}

/// `submit` does the work, or puts it on the queue.
#[inline(always)]
pub(super) fn work<T>(
    device: Device,
    queue: Option<&Queue>,
    work: Work<'_>,
    submit: impl FnOnce() -> Result<T>,
) -> Result<T> {
    if !davit_profile::start() {
        return submit();
    }
    let (mut submit, mut result) = (Some(submit), None);
    let mut submit = || submit.take().map_or(Ok(()), |it| it().map(|value| result = Some(value)));
    measure(device, queue, work, &mut submit)?;
    Ok(result.expect("the work was submitted"))
}

#[cold]
fn measure(
    device: Device,
    queue: Option<&Queue>,
    work: Work<'_>,
    submit: &mut dyn FnMut() -> Result<()>,
) -> Result<()> {
    let number = devices::in_order(Backends::ALL).iter().position(|&it| it == device).unwrap_or(0);
    let queue = queue.map(|queue| (session::read().queue_number(queue), queue));
    // SAFETY: the entry point has made the same promise to the device.
    unsafe { davit_profile::api_work((number, device), queue, work, submit) }
}

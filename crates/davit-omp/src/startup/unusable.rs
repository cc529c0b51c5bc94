//! Explaining why a module's code runs on no device, or not on the GPU that it was built for.

use std::sync::{Arc, OnceLock};

use davit::ErrorKind;

use super::numbering::count_for;
use crate::Site;
use crate::diagnostics::Failure;
use crate::module::{Module, registry};
use crate::setting::{Offload, offload};

/// Why a construct that was meant for a device finds none at all, unless that is as the user asked.
#[cold]
pub(crate) fn absence(caller: usize) -> Option<Box<Failure>> {
    if count_for(caller) > 0 || offload() == Offload::Disabled {
        return None;
    }
    static REASON: OnceLock<Box<Failure>> = OnceLock::new();
    if REASON.get().is_none() {
        let modules = registry::modules();
        let module = modules.iter().find(|module| module.holds(caller)).or(modules.first());
        let failure = match module.and_then(|module| Some((module, why_no_device(module, caller)?)))
        {
            Some((module, cause)) => Failure::of_image(module.title(), "any device here", &cause),
            None => Failure::new("there is no device", "run `davit devices` to see why")
                .allowing_fallback(),
        };
        let _ = REASON.set(Box::new(failure));
    }
    REASON.get().cloned()
}

/// The errors of the platforms that the module was built for or, if there are none, the CPU's.
fn why_no_device(module: &Module, caller: usize) -> Option<davit::Error> {
    let refusal =
        |&device| module.with_images(caller, |all| Module::image_for(all, device).err())?;
    let is_meant = |platform: &&davit::Platform| {
        module.with_images(caller, |images| images.iter().any(|i| platform.recognizes(i)))
            == Some(true)
    };
    let mut last_target = "";
    let mut complaint = |platform: &'static davit::Platform| match platform.devices() {
        Ok(devices) => refusal(devices.first()?),
        Err(cause) => {
            let built_for = platform.capabilities().image_target;
            let message = match std::mem::replace(&mut last_target, built_for) == built_for {
                true => cause.to_string(),
                false => format!("the image is for {built_for}, and {cause}"),
            };
            Some(davit::Error::new(ErrorKind::IncompatibleImage, message))
        }
    };
    let platforms = davit::platforms();
    let mut meant: Vec<_> = platforms.iter().filter(is_meant).collect();
    // A software GPU that is off is a way out, and not the cause.
    meant.sort_by_key(|it| it.capabilities().is_software_gpu && it.devices().is_err());
    let all = meant.into_iter().filter_map(&mut complaint);
    let joined =
        all.reduce(|first, next| davit::Error::new(first.kind(), format!("{first}; {next}")));
    joined.or_else(|| complaint(platforms.iter().find(|it| it.capabilities().runs_host_code)?))
}

/// Warns if a module that was built for one of these GPUs can run on none of them, and has CPU code
/// that would quietly be used instead.
pub(super) fn warn_if_unusable(devices: &[davit::Device], modules: &[Arc<Module>], caller: usize) {
    let is_preferred =
        |it: &&davit::Device| !it.capabilities().runs_host_code && !it.is_last_resort();
    let Some(&first) = devices.first().filter(is_preferred) else { return };
    let cpu = davit::platforms().iter().find(|platform| platform.capabilities().runs_host_code);
    let refusal = |images: &[&[u8]]| {
        let is_for =
            |platform: &davit::Platform| images.iter().any(|image| platform.recognizes(image));
        let is_usable = devices.iter().any(|&device| Module::image_for(images, device).is_ok());
        let is_passed_over = !is_usable && is_for(first.platform()) && cpu.is_some_and(is_for);
        Module::image_for(images, first).err().filter(|_| is_passed_over)
    };
    for module in modules {
        if let Some(cause) = module.with_images(caller, refusal).flatten() {
            Failure::of_image(module.title(), &first.info().name, &cause).warn(Site::NONE);
        }
    }
}

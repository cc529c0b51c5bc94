//! Weak and inline variables that several modules define.
//!
//! The host has one such variable, but each image has a copy, which its code addresses directly. The
//! first that is loaded is the one that is mapped. The others are its twins: before and after each
//! launch from a twin's image, the bytes that have changed on either side are copied to the other.

use std::any::Any;
use std::sync::{Mutex, PoisonError, RwLock};

use davit::{Direction, Transfer};
use object::read::elf::ElfFile64;
use object::{Object, ObjectSection};

use crate::device::Device;
use crate::failure::Failure;
use crate::module::{Module, is_reference};
use crate::{Lifetime, Mapping, Site, loaded, lock, registry};

/// Every launch reads both copies twice, so larger variables are left apart.
const MAX_BYTES: usize = 64 << 10;

/// Read while any twins are being reconciled.
static RECONCILING: RwLock<()> = RwLock::new(());

pub(crate) fn hold_across_fork() -> impl Any {
    RECONCILING.write().unwrap_or_else(PoisonError::into_inner)
}

/// The twins in one image.
pub(crate) struct Twins(Mutex<Vec<Twin>>);

struct Twin {
    variable: Mapping,
    /// What both copies held when they were last made equal; at first, what the twin holds.
    agreed: Vec<u8>,
}

/// Whether an image has constructors or destructors. The first may have set its copy of a variable,
/// and the second would free what two equal copies point to twice.
fn runs_code_of_its_own(image: &[u8]) -> bool {
    const GPU_KERNELS: [&[u8]; 4] =
        [b"nvptx$device$init", b"nvptx$device$fini", b"amdgcn.device.init", b"amdgcn.device.fini"];
    let is_named = |name: &&[u8]| image.windows(name.len()).any(|it| it == *name);
    // The C library's start files put one function in each list.
    let has_list = |elf: ElfFile64<'_>| {
        let lists = [".init_array", ".fini_array"].map(|name| elf.section_by_name(name));
        lists.iter().flatten().any(|list| list.size() > size_of::<usize>() as u64)
    };
    ElfFile64::parse(image).is_ok_and(has_list) || GPU_KERNELS.iter().any(is_named)
}

/// Whether a variable holds what may be an address in its image, which its code may compare with.
fn points_into_image(variable: &Mapping, contents: &[u8]) -> bool {
    let is_near = |word: &[u8; 8]| usize::from_ne_bytes(*word).abs_diff(variable.device) < 1 << 31;
    contents.array_windows().any(is_near)
}

impl Twins {
    /// Those of an image's variables that another image has mapped, with a warning for each that
    /// has to stay apart.
    pub fn among(
        variables: &[Mapping],
        module: &Module,
        device: &Device,
        caller: usize,
    ) -> Option<Self> {
        let is_twin = |variable: &&Mapping| {
            original(variable, device).is_some() && loaded::is_writable(variable.begin)
        };
        let candidates: Vec<_> = variables.iter().filter(is_twin).collect();
        // Shared memory has only pointers to the host's variable, and those never change.
        if candidates.is_empty() || registry::is_unified() {
            return None;
        }
        let is_passive = |images: &[&[u8]]| {
            Module::image_for(images, device.device).is_ok_and(|it| !runs_code_of_its_own(it))
        };
        let is_passive = module.with_images(caller, is_passive) == Some(true);
        let mut twins = Vec::new();
        for &variable in candidates {
            let name = variable.name.text().unwrap_or_default();
            // Only the host writes the pointer to a `link` variable.
            let may_share = is_passive || is_reference(&name);
            match (may_share && variable.bytes() <= MAX_BYTES).then(|| read(&variable, device)) {
                Some(Ok(agreed)) if !points_into_image(&variable, &agreed) => {
                    twins.push(Twin { variable, agreed });
                }
                _ => warn_of_own_copy(&name, module),
            }
        }
        (!twins.is_empty()).then(|| Self(Mutex::new(twins)))
    }

    /// Makes each twin equal to the variable that is mapped.
    #[cold]
    pub fn reconcile(&self, device: &Device) -> davit::Result<()> {
        let _not_during_fork = RECONCILING.read();
        for Twin { variable, agreed } in lock(&self.0).iter_mut() {
            let Some(original) = original(variable, device) else { continue };
            let (mut mapped, own) = (read(&original, device)?, read(variable, device)?);
            write_changes(&original, agreed, &own, device)?;
            for ((mapped, own), agreed) in mapped.iter_mut().zip(&own).zip(&*agreed) {
                *mapped = if own == agreed { *mapped } else { *own };
            }
            write_changes(variable, &own, &mapped, device)?;
            *agreed = mapped;
        }
        Ok(())
    }
}

/// The other image's copy of a variable, if that is the one that is mapped.
fn original(variable: &Mapping, device: &Device) -> Option<Mapping> {
    device.table.mapping_at(variable.begin).filter(|mapped| {
        (mapped.begin, mapped.end, mapped.lifetime)
            == (variable.begin, variable.end, Lifetime::Global)
            && mapped.device != variable.device
    })
}

fn warn_of_own_copy(name: &str, module: &Module) {
    let what = format!(
        "{} has a device copy of `{name}` of its own, which maps, updates and the regions of other \
         libraries do not reach",
        module.title()
    );
    let help =
        format!("if they share `{name}`, keep it and the regions that use it in one library");
    Failure::new(what, help).warn(Site::NONE);
}

fn read(variable: &Mapping, device: &Device) -> davit::Result<Vec<u8>> {
    let mut contents = vec![0_u8; variable.bytes()];
    let (to, from, bytes) = (contents.as_mut_ptr() as usize, variable.device, contents.len());
    // SAFETY: both have this size, and the variable's image is loaded.
    unsafe { device.device.copy_raw(&Transfer { direction: Direction::ToHost, to, from, bytes }) }?;
    Ok(contents)
}

/// Writes only what differs, since another thread's region may be using the rest.
fn write_changes(variable: &Mapping, old: &[u8], new: &[u8], device: &Device) -> davit::Result<()> {
    let mut end = 0;
    while let Some(start) = (end..new.len()).find(|&at| old[at] != new[at]) {
        end = (start..new.len()).find(|&at| old[at] == new[at]).unwrap_or(new.len());
        let (to, from) = (variable.device + start, new[start..].as_ptr() as usize);
        let transfer = Transfer { direction: Direction::ToDevice, to, from, bytes: end - start };
        // SAFETY: the range is within the variable, which is writable, and its image is loaded.
        unsafe { device.device.copy_raw(&transfer) }?;
    }
    Ok(())
}

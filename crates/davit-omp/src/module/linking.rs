//! Linking a CPU image to the device code of other libraries.
//!
//! The compiler links a CPU image against the host's libraries, so the system loader would give it
//! their host functions and variables. Each import that the loader would find in another module is
//! bound instead to the definition in that module's image on the same device, which is loaded first.
//! Where images import from each other, the one that closes the cycle has its slots filled in later.
//! A GPU image cannot have such imports: its link fails.

use std::collections::HashMap;
use std::ffi::{CStr, CString};
use std::sync::{Arc, OnceLock};

use davit_process::loader::Library;

use super::{Image, Module, registry};
use crate::device::Device;
use crate::device::transfer::write_words;
use crate::diagnostics::Failure;
use crate::symbols::{self, Import};

/// What one image imports from others.
#[derive(Default)]
pub(crate) struct Links {
    providers: Vec<Provider>,
    /// The imports that were left to the system loader, with the addresses that they got.
    host_imports: Vec<(CString, usize)>,
    importer: String,
}

/// Another module that the host finds one of the imports in.
struct Provider {
    /// Its image and that image's load address. Unset while the image is still being loaded.
    loaded: OnceLock<(Arc<Image>, usize)>,
    /// The importer's GOT and data slots that can be filled only then, each with the provider's address
    /// to store in it. Both are without their load bias.
    late_slots: Vec<(usize, usize)>,
    module: Arc<Module>,
    /// It stays loaded, as it would if the system loader had made the binding.
    _library: Option<Library>,
}

/// What an image defines, with the unrelocated addresses.
type Definitions = HashMap<Vec<u8>, usize>;

impl Provider {
    fn open(module: &Arc<Module>, on: &Device) -> (Self, Definitions) {
        // A module is retired at exit, when opening its library would run its constructors again.
        let path = CString::new(module.path()).ok().filter(|_| !module.is_retired());
        let _library = path.and_then(|path| Library::find(&path));
        let read =
            |images: &[&[u8]]| Module::image_for(images, on.device).map(symbols::definitions);
        let definitions = module.with_images(module.key, read).and_then(Result::ok);
        let (loaded, late_slots) = Default::default();
        let provider = Self { loaded, late_slots, module: module.clone(), _library };
        (provider, definitions.unwrap_or_default())
    }

    /// Its image and that image's load address; `None` if this thread is in the midst of loading it.
    fn load(&self, on: &'static Device) -> Result<Option<(Arc<Image>, usize)>, Box<Failure>> {
        let module = &self.module;
        let Some(image) = registry::image(module, on, module.key).transpose()? else {
            return Ok(None);
        };
        let start = load_address(&image).map_err(|cause| module.unusable_on(on, &cause))?;
        Ok(Some((image, start)))
    }

    /// Binds an import to its definition at `offset`.
    fn bind(
        &mut self,
        import: &Import,
        offset: usize,
        image: &mut [u8],
        on: &'static Device,
    ) -> Result<(), Box<Failure>> {
        if self.loaded.get().is_none() && self.late_slots.is_empty() {
            self.loaded = self.load(on)?.map_or_else(OnceLock::new, OnceLock::from);
        }
        if self.loaded.get().is_none() {
            let slots = symbols::keep_slots_writable(image).and_then(|()| import.slots(image));
            let slots = slots.map_err(|cause| self.module.unusable_on(on, &cause))?.into_iter();
            self.late_slots.extend(slots.map(|(at, more)| (at, offset.wrapping_add_signed(more))));
        }
        import.bind(image, self.loaded.get().map_or(0, |(_, start)| start + offset));
        Ok(())
    }
}

fn load_address(image: &Image) -> davit::Result<usize> {
    Ok(image.program().symbol(symbols::LOAD_ADDRESS)?.address)
}

impl Image {
    /// Fills in the slots that had to wait, here and in every image that this one is bound to,
    /// directly or not. Returns all of these images. None may run code before this has succeeded.
    pub fn finish_linking(&self, on: &'static Device) -> Result<Vec<&Self>, Box<Failure>> {
        let (mut images, mut next) = (vec![self], 0);
        while let Some(&image) = images.get(next) {
            for provider in &image.links.providers {
                if provider.loaded.get().is_none() {
                    let circular = || image.links.circular(&provider.module);
                    let (other, start) = provider.load(on)?.ok_or_else(circular)?;
                    let fill = |own: usize| {
                        provider.late_slots.iter().try_for_each(|(slot, offset)| {
                            // SAFETY: the slot is a writable word of the image. A thread that races
                            // with this one stores the same value.
                            unsafe { write_words(on.device, own + slot, &[start + offset]) }
                        })
                    };
                    let filled = load_address(image).and_then(fill);
                    filled.map_err(|cause| Failure::of_device("a copy", on.number, &cause))?;
                    let _ = provider.loaded.set((other, start));
                }
                let (other, _) = provider.loaded.wait();
                if images.iter().all(|known| known.module != other.module) {
                    images.push(other);
                }
            }
            next += 1;
        }
        Ok(images)
    }
}

impl Links {
    /// Edits the image of `importer`.
    pub(super) fn bind(
        image: &mut [u8],
        importer: &Module,
        on: &'static Device,
    ) -> Result<Self, Box<Failure>> {
        let unusable = |cause| importer.unusable_on(on, &cause);
        symbols::export_load_address(image).map_err(unusable)?;
        let mut others = registry::modules();
        others.retain(|other| other.id != importer.id && other.object.is_some());
        // The executable registers after all the libraries that it could import from.
        if others.is_empty() && importer.is_executable() {
            return Ok(Self::default());
        }
        // The loader searches the global scope, and then the libraries that the image names.
        let needed = symbols::needed_libraries(image).map_err(unusable)?;
        let names = std::iter::once(c"").chain(needed.iter().map(CString::as_c_str));
        let scopes: Vec<_> = names.filter_map(|it| Some((it, Library::find(it)?))).collect();

        let (mut providers, mut host_imports) = (HashMap::new(), Vec::new());
        'imports: for import in symbols::imports(image).map_err(unusable)? {
            let name = &*import.name;
            if is_of_fortran_runtime(name) {
                continue;
            }
            // The first address may be only the executable's PLT entry or its copy of a variable.
            let (mut lacking, mut host_address) = (None, None);
            for address in scopes.iter().filter_map(|(_, scope)| scope.symbol(name)) {
                let is_owner = |it: &&Arc<Module>| it.holds(address) || it.has_variable_at(address);
                let mut owners = others.iter().filter(is_owner).peekable();
                if owners.peek().is_none() && !importer.holds(address) {
                    host_address.get_or_insert(address);
                }
                for owner in owners {
                    let (provider, definitions) =
                        providers.entry(owner.id).or_insert_with(|| Provider::open(owner, on));
                    if let Some(&offset) = definitions.get(name.to_bytes()) {
                        provider.bind(&import, offset, image, on)?;
                        continue 'imports;
                    }
                    lacking = Some(owner);
                }
            }
            match (host_address, lacking) {
                // This includes what a module only replaces on the host, such as `operator new`.
                (Some(address), _) => host_imports.push((import.name, address)),
                (None, Some(owner)) if !is_reserved(name) => {
                    return Err(undefined(name, importer, owner, on));
                }
                (None, _) => {}
            }
        }

        release_host_libraries(image, &scopes[1..], &others).map_err(unusable)?;

        let is_used = |it: &Provider| it.loaded.get().is_some() || !it.late_slots.is_empty();
        let providers = providers.into_values().map(|(it, _)| it).filter(is_used).collect();
        let links = Self { providers, host_imports, importer: importer.title().into() };
        if symbols::has_constructors_or_destructors(image).map_err(unusable)? {
            for provider in &links.providers {
                let circular = || links.circular(&provider.module);
                provider.loaded.get().ok_or_else(circular)?.0.finish_linking(on)?;
            }
        }
        Ok(links)
    }

    fn circular(&self, provider: &Module) -> Box<Failure> {
        let (importer, provider) = (&self.importer, provider.title());
        Box::new(Failure::new(
            format!(
                "the device code of {importer} and of {provider} depend on each other, and a \
                 constructor would run before both are loaded"
            ),
            "move what both use into one of them, or into a third library",
        ))
    }

    /// Why the program cannot go on, if a module that registers only now should have been a provider.
    pub fn missed_provider(&self, late: &Module) -> Option<Failure> {
        let mut held = self.host_imports.iter().filter(|(_, address)| late.holds(*address));
        let (name, _) = held.find(|(name, _)| {
            late.images.iter().any(|it| symbols::definitions(it).contains_key(name.to_bytes()))
        })?;
        let (name, importer, late) = (name.to_string_lossy(), &self.importer, late.title());
        Some(Failure::new(
            format!(
                "the device code of {importer} uses `{name}` of {late}, but was loaded before \
                 {late} had registered its own"
            ),
            format!("do not offload from a constructor that runs before those of {late}"),
        ))
    }
}

/// Cuts the image's ties to the host code of other modules, where nothing is left to take from it.
/// They would keep those libraries from being closed, and load them into `davit check`'s worker.
fn release_host_libraries(
    image: &mut [u8],
    needed: &[(&CStr, Library)],
    modules: &[Arc<Module>],
) -> davit::Result<()> {
    let (with_device_code, plain): (Vec<_>, Vec<_>) = needed
        .iter()
        .partition(|(_, library)| modules.iter().any(|module| module.holds(library.address())));
    for (name, library) in with_device_code {
        let is_sole_source = |import: &Import| {
            let address = library.symbol(&import.name);
            address.is_some() && plain.iter().all(|(_, it)| it.symbol(&import.name) != address)
        };
        if !symbols::imports(image)?.iter().any(is_sole_source) {
            symbols::drop_needed_library(image, name)?;
        }
    }
    Ok(())
}

/// flang links a part of its runtime into each library, where an image's link may find it.
fn is_of_fortran_runtime(name: &CStr) -> bool {
    let prefixes: [&[u8]; 4] = [b"_Fortran", b"_ZN7Fortran", b"_ZNK7Fortran", b"CFI_"];
    prefixes.iter().any(|prefix| name.to_bytes().starts_with(prefix))
}

/// Whether a name is the implementation's, as are those of a sanitizer's runtime or a C++ library
/// that was linked statically into a module. Device code shares those with the host.
fn is_reserved(name: &CStr) -> bool {
    let prefixes =
        ["__", "_ITM_", "_Unwind_", "_ZSt", "_ZNS", "_ZNKS", "_Znw", "_Zna", "_Zdl", "_Zda"];
    prefixes.iter().any(|prefix| name.to_bytes().starts_with(prefix.as_bytes()))
}

fn undefined(name: &CStr, importer: &Module, owner: &Module, on: &Device) -> Box<Failure> {
    let (name, importer, owner) = (name.to_string_lossy(), importer.title(), owner.title());
    Box::new(Failure::new(
        format!(
            "the device code of {importer} uses `{name}`, which {owner} defines for the host but \
             not for device {}",
            on.number
        ),
        format!(
            "make it `declare target` in {owner}, and build that for the same targets and without \
             -foffload-lto or stripping, which drop device functions; or link it statically"
        ),
    ))
}

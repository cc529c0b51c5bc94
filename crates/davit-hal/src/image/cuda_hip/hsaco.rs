//! AMD's code objects, versions 4 and later, as LLVM's AMDGPU guide describes them.

use object::LittleEndian as LE;
use object::read::elf::{FileHeader, SectionHeader};
use rmpv::ValueRef;
use rmpv::decode::value_ref::read_value_ref_with_max_depth;

use super::{Directory, FunctionAddress, Prepared, other_architecture, whole_elf};
use crate::image::elf::{self, damaged};
use crate::{Error, ErrorKind, Result, SymbolKind};

const METADATA_NOTE: u32 = 32;
/// Bounds the recursion over damaged metadata. `rmpv` counts each level twice.
const MAX_METADATA_DEPTH: usize = 32;
/// Each feature's name, and the place in the flags of its setting: 2 for off, 3 for on.
const FEATURES: [(&str, u32); 2] = [("sramecc", 10), ("xnack", 8)];

/// The processors that each generic target covers.
const FAMILIES: [(&str, &[&str]); 6] = [
    ("gfx9-generic", &["gfx900", "gfx902", "gfx904", "gfx906", "gfx909", "gfx90c"]),
    ("gfx9-4-generic", &["gfx942", "gfx950"]),
    ("gfx10-1-generic", &["gfx101"]),
    ("gfx10-3-generic", &["gfx103"]),
    ("gfx11-generic", &["gfx110", "gfx115"]),
    ("gfx12-generic", &["gfx120"]),
];

/// The fields of a MessagePack map. Its strings are borrowed from the image.
trait Fields {
    fn field(&self, key: &str) -> Option<&Self>;
    fn text(&self, key: &str) -> Option<&str>;
    fn number(&self, key: &str) -> Option<usize>;
    /// Empty if there is no such list.
    fn list(&self, key: &str) -> &[Self]
    where
        Self: Sized;
}

impl Fields for ValueRef<'_> {
    fn field(&self, key: &str) -> Option<&Self> {
        let Self::Map(pairs) = self else { return None };
        pairs.iter().find(|(name, _)| *name == ValueRef::from(key)).map(|(_, value)| value)
    }

    fn text(&self, key: &str) -> Option<&str> {
        if let Self::String(text) = self.field(key)? { text.as_str() } else { None }
    }

    fn number(&self, key: &str) -> Option<usize> {
        Some(self.field(key)?.as_u64()? as usize)
    }

    fn list(&self, key: &str) -> &[Self] {
        if let Some(Self::Array(items)) = self.field(key) { items } else { &[] }
    }
}

/// There is one note for each object that was linked, and at least one.
fn metadata(image: &[u8]) -> Result<Vec<ValueRef<'_>>> {
    let mut found = Vec::new();
    for section in whole_elf(image)?.1.iter() {
        let Some(mut notes) = section.notes(LE, image).map_err(damaged)? else { continue };
        while let Some(note) = notes.next().map_err(damaged)? {
            if note.name() == b"AMDGPU" && note.n_type(LE).0 == METADATA_NOTE {
                let read = read_value_ref_with_max_depth(&mut note.desc(), MAX_METADATA_DEPTH);
                found.push(read.map_err(|_| damaged("its metadata is garbled"))?);
            }
        }
    }
    if found.is_empty() { Err(damaged("it has no kernel metadata")) } else { Ok(found) }
}

/// Says why a device cannot run the code object. `device` is a target such as
/// `gfx90a:sramecc+:xnack-`, and `runtime` is HIP's major and minor version.
pub(crate) fn check(image: &[u8], device: &str, runtime: (u32, u32)) -> Result<()> {
    let (header, _) = whole_elf(image)?;
    if header.e_type(LE) != object::elf::ET_DYN {
        let message = "the image is an object file; link it with ld.lld -shared first";
        return Err(Error::new(ErrorKind::InvalidImage, message));
    }
    let version = u32::from(header.e_ident().abi_version) + 2;
    let too_old = |what: &str, (major, minor), cure: &str| {
        let message = format!(
            "the driver is too old: {what} needs ROCm {major}.{minor}, and this is {}.{}; build with {cure}",
            runtime.0, runtime.1
        );
        Err(Error::new(ErrorKind::IncompatibleImage, message))
    };
    if version < 4 {
        let message = format!(
            "the image has code object version {version}, which is obsolete; build with -mcode-object-version=5"
        );
        return Err(Error::new(ErrorKind::IncompatibleImage, message));
    }
    if version >= 6 && runtime < (6, 3) {
        return too_old(
            &format!("code object version {version}"),
            (6, 3),
            "-mcode-object-version=5",
        );
    }
    // The name in the metadata needs no table of processor numbers, which would go out of date.
    let metadata = metadata(image)?;
    let target = metadata[0]
        .text("amdhsa.target")
        .and_then(|triple| triple.find("gfx").map(|at| &triple[at..]));
    let target = processor(target.ok_or_else(|| damaged("its metadata names no target"))?);
    check_target(target, header.e_flags(LE).0, device)?;
    if target.ends_with("-generic") && runtime < (6, 4) {
        return too_old(target, (6, 4), &format!("--offload-arch={}", processor(device)));
    }
    Ok(())
}

pub(crate) fn processor(target: &str) -> &str {
    target.split(':').next().unwrap_or(target)
}

/// `flags` are those of the ELF header.
pub(crate) fn check_target(built_for: &str, flags: u32, device: &str) -> Result<()> {
    let present = processor(device);
    let in_family = FAMILIES.iter().any(|(family, members)| {
        *family == built_for && members.iter().any(|member| present.starts_with(member))
    });
    let required: Vec<_> = FEATURES
        .iter()
        .filter_map(|(feature, shift)| match flags >> shift & 3 {
            2 => Some(format!(":{feature}-")),
            3 => Some(format!(":{feature}+")),
            _ => None,
        })
        .collect();
    if (built_for == present || in_family) && required.iter().all(|one| device.contains(one)) {
        return Ok(());
    }
    Err(other_architecture(format!("{built_for}{}", required.concat()), device, present))
}

pub(crate) fn prepare(image: &[u8]) -> Result<Prepared> {
    let mut prepared = Prepared { bytes: image.to_vec(), ..Prepared::default() };
    let mut directory = Directory::default();
    let mut overwrite = |old: &str, new: &str| {
        let at = old.as_ptr() as usize - image.as_ptr() as usize;
        prepared.bytes[at..at + old.len()].copy_from_slice(new.as_bytes());
    };
    let metadata = metadata(image)?;
    let kernels = metadata.iter().flat_map(|note| note.list("amdhsa.kernels"));
    let is_openmp = kernels
        .clone()
        .filter_map(|it| it.text(".name"))
        .any(|name| name.starts_with("__omp_offloading"));
    for kernel in kernels {
        let is_explicit = |one: &&ValueRef<'_>| {
            !one.text(".value_kind").is_some_and(|kind| kind.starts_with("hidden_"))
        };
        let parameters = kernel.list(".args").iter().filter(is_explicit).map(|parameter| {
            let offset = parameter.number(".offset")?;
            Some(offset..offset.checked_add(parameter.number(".size")?)?)
        });
        let described = kernel.text(".name").zip(parameters.collect());
        let (name, parameters) = described.ok_or_else(|| damaged("its metadata is incomplete"))?;
        directory.kernels.insert(name.into(), parameters);
        // HIP would run constructors as it loads the image, before RPC and the caller's globals
        // are set up. With this mark erased they are ordinary kernels, which davit launches.
        if let Some(kind @ ("init" | "fini")) = kernel.text(".kind") {
            overwrite(kind, "none");
        }
        // LLVM asks for this buffer unless it proves it unused, and without PCIe atomics HIP then refuses
        // the launch. OpenMP code never uses it. The new kind is as long, and makes the argument 0.
        let kinds = kernel.list(".args").iter().filter_map(|it| it.text(".value_kind"));
        for kind in kinds.filter(|&kind| is_openmp && kind == "hidden_hostcall_buffer") {
            overwrite(kind, "hidden_global_offset_x");
        }
    }

    let exports = elf::exports(image)?;
    let of_kind = |kind| {
        let named = exports.iter().filter_map(|(name, s)| Some((str::from_utf8(name).ok()?, s)));
        // A name that ends in `.kd` is a kernel's descriptor.
        named.filter(move |(name, symbol)| symbol.kind == kind && !name.ends_with(".kd"))
    };
    directory.variables = of_kind(SymbolKind::Variable).map(|(name, _)| name.into()).collect();
    // The loader keeps the segments' distances, so any variable tells where the code is.
    let anchor =
        of_kind(SymbolKind::Variable).filter(|(_, s)| s.bytes > 0).min_by_key(|(name, _)| *name);
    for (name, function) in of_kind(SymbolKind::Function) {
        let address = match anchor {
            Some((variable, symbol)) => FunctionAddress::Beside {
                variable: variable.into(),
                distance: function.address.wrapping_sub(symbol.address),
            },
            None => FunctionAddress::Unknown(
                "HIP tells where code is loaded only if the image exports a global variable",
            ),
        };
        prepared.functions.insert(name.into(), address);
    }
    prepared.directory = Some(directory);
    Ok(prepared)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn processors_and_features_must_match() {
        let device = "gfx90a:sramecc+:xnack-";
        assert!(check_target("gfx90a", 0x500, device).is_ok());
        assert!(check_target("gfx90a", 0xe00, device).is_ok());
        assert!(check_target("gfx11-generic", 0, "gfx1151").is_ok());
        assert!(check_target("gfx9-generic", 0x100, device).is_err());
        assert_eq!(
            check_target("gfx90a", 0x700, device).unwrap_err().to_string(),
            "the image is for gfx90a:xnack+ and the device is gfx90a:sramecc+:xnack-; \
             build with --offload-arch=gfx90a"
        );
    }
}

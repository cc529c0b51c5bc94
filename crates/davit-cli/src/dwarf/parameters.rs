//! The names of kernels' large parameters, from the debug information of a program's images.
//! [`davit_omp::parameters`] counts the same ones among a region's items.

use std::collections::HashMap;
use std::path::Path;

use davit_llvm::container;
use davit_omp::parameters::LARGEST_SCALAR_BYTES;

use super::{DebugInfo, Entry, Sections, Type};
use crate::executable::Executable;

/// By executable or library, and then by kernel. Each file is read when it is first asked about.
#[derive(Default)]
pub struct Parameters(HashMap<String, HashMap<String, Vec<String>>>);

impl Parameters {
    /// `None` unless the kernel has `count` of them. Otherwise the optimizer has dropped one, and the
    /// rest are out of place.
    pub fn name(
        &mut self,
        object: &str,
        kernel: &str,
        [place, count]: [usize; 2],
    ) -> Option<String> {
        let kernels =
            self.0.entry(object.into()).or_insert_with(|| read(object).unwrap_or_default());
        kernels.get(kernel).filter(|names| names.len() == count)?.get(place).cloned()
    }
}

fn read(object: &str) -> Option<HashMap<String, Vec<String>>> {
    let file = Executable::open(Path::new(object)).ok()?;
    let images = container::images(file.section(container::SECTION).ok()?)?;
    let mut kernels = HashMap::new();
    for sections in images.iter().filter_map(|image| Sections::read(image.bytes)) {
        let info = DebugInfo::parse(&sections);
        for function in info.entries().filter(|it| it.tag() == gimli::DW_TAG_subprogram) {
            if let Some(name) =
                function.name().filter(|it| davit_llvm::source::is_region(it.as_bytes()))
            {
                let large = function.children().into_iter().filter(is_large_parameter);
                kernels.insert(name, large.filter_map(|it| it.name()).collect());
            }
        }
    }
    Some(kernels)
}

fn is_large_parameter(entry: &Entry<'_>) -> bool {
    let bytes = |of: Type<'_>| match of.entry().tag() {
        gimli::DW_TAG_array_type => of.entry().element_count()?.checked_mul(of.element()?.bytes()?),
        // It travels in a descriptor.
        gimli::DW_TAG_pointer_type => None,
        _ => of.bytes(),
    };
    entry.tag() == gimli::DW_TAG_formal_parameter
        && entry.value(gimli::DW_AT_artificial).is_none()
        && Type::of_expression(entry, &[])
            .and_then(bytes)
            .is_none_or(|it| it > LARGEST_SCALAR_BYTES)
}

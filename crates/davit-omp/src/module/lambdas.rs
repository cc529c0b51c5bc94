//! Notices that clang has numbered a function's lambdas differently for the host and the device.
//!
//! A kernel in a template is named after the lambda that it was instantiated with, as `$_N`. If the
//! two sides' numbers are shifted, most names still exist in the image, but are other lambdas'
//! kernels. The first of them is missing, and that gives all of them away.
#![forbid(unsafe_code)]

use std::collections::HashSet;

use crate::diagnostics::Failure;

const LAMBDA: &str = "$_";

/// The kernels of one image that cannot be trusted to be the ones that the host means.
pub(super) struct Misnumbered(HashSet<String>);

impl Misnumbered {
    pub fn concerns(name: &str) -> bool {
        name.contains(LAMBDA)
    }

    /// `names` are the host's, and `exists` asks the image.
    pub fn among(names: impl Iterator<Item = String>, exists: impl Fn(&str) -> bool) -> Self {
        let missing = names.filter(|name| Self::concerns(name) && !exists(name));
        Self(missing.map(|name| family(&name)).collect())
    }

    pub fn check(&self, name: &str) -> Result<(), Box<Failure>> {
        if !self.0.contains(&family(name)) {
            return Ok(());
        }
        let failure = Failure::new(
            "the compiler numbered the lambdas of this region's caller differently for the host and \
             the device, so the region could run another lambda's kernel",
            "make the function that defines the lambda `inline`",
        );
        Err(Box::new(failure.with_note(format!("the kernel is {name}"))))
    }
}

/// A mangled name without the numbers of its lambdas, or the lengths before those.
fn family(name: &str) -> String {
    let parts: Vec<_> =
        name.split(LAMBDA).map(|part| part.trim_matches(|c: char| c.is_ascii_digit())).collect();
    let line = name.rsplit('_').next().unwrap_or_default();
    parts.join(LAMBDA) + line
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_missing_kernel_spoils_those_of_its_template_and_function_only() {
        let name = |function, lambda, line| format!("_Z3runIZ2{function}iE{lambda}EiT__l{line}");
        let missing = name("go", "3$_9", 3);
        let found = Misnumbered::among([missing.clone()].into_iter(), |name| name != missing);
        assert!(found.check(&name("go", "4$_10", 3)).is_err());
        assert!(found.check(&name("go", "4$_10", 4)).is_ok());
        assert!(found.check(&name("do", "4$_10", 3)).is_ok());
    }
}

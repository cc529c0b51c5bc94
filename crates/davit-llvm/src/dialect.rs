//! The table of LLVM's releases, and which of them may have built a module.
//!
//! Two facts do not name the compiler, and are not used: the SONAME of the libomptarget that a module
//! needs is that of whichever library its link found, and the version of its containers is the linker
//! wrapper's.

use std::fmt;

use crate::container;
use crate::elf::Elf;
use crate::entries::EntryLayout;
use crate::environment::KernelLayout;
use crate::launch::{Convention, StubLayout};
use crate::rpc::ClientLayout;
use crate::strided::Encoding;

/// What the clang and the flang of one release of LLVM emit.
struct Release {
    number: u32,
    entries: EntryLayout,
    sections: Encoding,
    kernel_environment: KernelLayout,
    /// `None` if it has no `-foffload-via-llvm`.
    stubs: Option<StubLayout>,
    /// `None` if its client speaks an older protocol, which davit does not serve.
    rpc_client: Option<ClientLayout>,
}

const LLVM_18: Release = Release {
    number: 18,
    entries: EntryLayout::Unversioned,
    sections: Encoding::Indices,
    kernel_environment: KernelLayout::SharedRecords,
    stubs: None,
    rpc_client: None,
};

const LLVM_20: Release = Release {
    number: 20,
    entries: EntryLayout::Versioned,
    stubs: Some(StubLayout::Struct),
    rpc_client: Some(ClientLayout::WithoutDoorbell),
    ..LLVM_18
};

/// Every supported release, oldest first.
const RELEASES: [Release; 6] = [
    LLVM_18,
    Release { number: 19, ..LLVM_18 },
    LLVM_20,
    Release { number: 21, ..LLVM_20 },
    Release { number: 22, ..LLVM_20 },
    Release {
        number: 23,
        entries: EntryLayout::Versioned,
        sections: Encoding::ByteOffsets,
        kernel_environment: KernelLayout::RecordPerTeam,
        stubs: Some(StubLayout::Pointers),
        rpc_client: Some(ClientLayout::WithDoorbell),
    },
];

const NEWEST: u32 = RELEASES[RELEASES.len() - 1].number;

/// The convention that a version of the kernel arguments stands for, if a supported release emits it.
///
/// A launch states its version, so it needs no module, and stays right where objects of several
/// releases are linked together. This is on the fast path of a region, where a search of the table
/// would cost more than the `match` does.
#[inline(always)]
pub fn convention(version: u32) -> Option<Convention> {
    match version {
        // LLVM 18, and 19 to 22. LLVM 17 says 2 as well and passes no environment, but its modules
        // are refused when they register: see `Evidence::is_too_old`.
        2 | 3 => Some(Convention::EnvironmentFirst),
        // LLVM 23.
        5 => Some(Convention::Indirect),
        _ => None,
    }
}

/// The releases that may have built a module: usually one, but several if it was linked from their
/// objects or has lost its signatures. A question has an answer only if all of them agree on it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Dialect {
    /// A bit for each row of the table; never 0.
    rows: u32,
}

/// What a module shows of its compiler when it registers.
pub struct Evidence<'a> {
    /// The layout of its entries, if it has any.
    pub entries: Option<EntryLayout>,
    /// Its device images.
    pub images: &'a [&'a [u8]],
    /// Whether it has CUDA or HIP kernels, which are launched through stubs in its host code.
    pub has_stubs: bool,
}

impl Evidence<'_> {
    /// Whether LLVM 17 or before made the module. Their linker wrappers leave each image in its
    /// container, and a later wrapper leaves their signature.
    pub fn is_too_old(&self) -> bool {
        let is_old = |image: &&[u8]| {
            let newest = signers_of(image).into_iter().max();
            image.starts_with(container::MAGIC) || newest.is_some_and(|it| it < RELEASES[0].number)
        };
        self.entries == Some(EntryLayout::Unversioned) && self.images.iter().any(is_old)
    }
}

impl Dialect {
    /// Any supported release: the dialect of a call or an image that belongs to no known module.
    pub const UNKNOWN: Self = Self { rows: (1 << RELEASES.len()) - 1 };

    /// Decides from the layout of a module's entries and from the
    /// compilers' signatures in a `.comment` section.
    ///
    /// The images' sections are preferred: they are in memory already, `strip` leaves them alone, and
    /// only compilers of offloading code sign them. `host_comment` reads that of the module's own
    /// file. It is called if the images are unsigned, as NVIDIA's are, or if there are stubs.
    pub fn decide(evidence: &Evidence<'_>, host_comment: impl FnOnce() -> Vec<u8>) -> Self {
        let possible = match evidence.entries {
            Some(EntryLayout::ReplayTool) => return Self::UNKNOWN,
            Some(layout) => Self::UNKNOWN.narrowed(|release| release.entries == layout),
            None => None,
        };
        let possible = possible.unwrap_or(Self::UNKNOWN);
        let images = evidence.images.iter().filter(|_| !evidence.has_stubs);
        let by_images = possible.signed_by(images.flat_map(|image| signers_of(image)).collect());
        by_images.or_else(|| possible.signed_by(signers(&host_comment()))).unwrap_or(possible)
    }

    /// Leaves out signers that cannot have made the entries, such as an old clang that built a static
    /// library. A release after the newest is taken to be like it, for as long as the versions that it
    /// states are.
    fn signed_by(self, signers: Vec<u32>) -> Option<Self> {
        self.narrowed(|release| signers.iter().any(|&signer| signer.min(NEWEST) == release.number))
    }

    fn releases(self) -> impl Iterator<Item = (usize, &'static Release)> {
        RELEASES.iter().enumerate().filter(move |(row, _)| self.rows & 1 << row != 0)
    }

    /// Those of its releases that pass a test, if any does.
    fn narrowed(self, keep: impl Fn(&Release) -> bool) -> Option<Self> {
        let rows = self.releases().filter(|(_, it)| keep(it)).map(|(row, _)| 1 << row).sum();
        (rows != 0).then_some(Self { rows })
    }

    /// The answer of all those of its releases that have one.
    fn agreed<T: PartialEq>(self, ask: impl Fn(&Release) -> Option<T>) -> Option<T> {
        let mut answers = self.releases().filter_map(|(_, release)| ask(release));
        let first = answers.next()?;
        answers.all(|answer| answer == first).then_some(first)
    }

    /// How its strided updates are described.
    pub fn sections(self) -> Option<Encoding> {
        self.agreed(|release| Some(release.sections))
    }

    /// How the stubs of its CUDA or HIP kernels pass their arguments.
    pub fn stubs(self) -> Option<StubLayout> {
        self.agreed(|release| release.stubs)
    }

    /// The layout of a kernel environment whose size, in its image's symbol table, is `bytes`.
    /// That size outranks a signature, which `-fno-ident` leaves out.
    pub fn kernel_environment(self, bytes: usize) -> Option<KernelLayout> {
        let of_size = |it: &Release| Some(it.kernel_environment).filter(|it| it.bytes() == bytes);
        self.agreed(of_size).or_else(|| Self::UNKNOWN.agreed(of_size))
    }

    /// The layout of an RPC client whose size, in its image's symbol table, is `bytes`.
    pub fn rpc_client(self, bytes: usize) -> Option<ClientLayout> {
        self.agreed(|release| release.rpc_client.filter(|layout| layout.bytes() == bytes))
    }
}

/// As in "LLVM 22", "LLVM 21 or 23" or "LLVM 18 to 23".
impl fmt::Display for Dialect {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let numbers: Vec<_> = self.releases().map(|(_, release)| release.number).collect();
        match numbers[..] {
            [first, _, .., last] if (last - first) as usize + 1 == numbers.len() => {
                write!(f, "LLVM {first} to {last}")
            }
            _ => {
                let each: Vec<_> = numbers.iter().map(u32::to_string).collect();
                write!(f, "LLVM {}", each.join(" or "))
            }
        }
    }
}

fn signers_of(image: &[u8]) -> Vec<u32> {
    Elf::parse(image).ok().and_then(|elf| elf.comment().ok().map(signers)).unwrap_or_default()
}

/// The major release in each of the strings of a `.comment` section that clang or flang wrote, as in
/// `Debian clang version 22.1.8`.
fn signers(comment: &[u8]) -> Vec<u32> {
    let release = |signature: &[u8]| {
        let signature = str::from_utf8(signature).ok()?;
        let names = ["clang version ", "flang version "];
        let (_, version) = names.into_iter().find_map(|name| signature.split_once(name))?;
        version.split('.').next()?.parse().ok()
    };
    comment.split(|&byte| byte == 0).filter_map(release).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use EntryLayout::*;

    /// An empty C file, compiled by clang 23.
    const SIGNED_BY_23: &[u8] = include_bytes!("../fixtures/signed-by-clang-23.elf");
    const CLANG_22: &str = "GCC: (Debian 12.2.0-14) 12.2.0\0Debian clang version 22.1.8\0";
    const CLANG_23: &str = "\0clang version 23.1.3 (a build)\0";

    fn of_host(entries: EntryLayout, comment: &str) -> Dialect {
        let evidence =
            Evidence { entries: Some(entries), images: &[b"unsigned"], has_stubs: false };
        Dialect::decide(&evidence, || comment.into())
    }

    #[test]
    fn entries_and_signatures_narrow_the_releases() {
        let cases = [
            (Unversioned, CLANG_23, "LLVM 18 or 19"),
            (Unversioned, "Debian clang version 18.1.8 (18)\0", "LLVM 18"),
            (Versioned, "clang version 20.1.8\0", "LLVM 20"),
            (Versioned, "Debian flang version 21.1.8\0", "LLVM 21"),
            (Versioned, CLANG_22, "LLVM 22"),
            (Versioned, "Debian flang version 22.1.8\0", "LLVM 22"),
            (Versioned, CLANG_23, "LLVM 23"),
            (Versioned, "clang version 24.0.0git\0", "LLVM 23"),
            (
                Versioned,
                &format!("clang version 19.1.7\0clang version 14.0.6{CLANG_23}"),
                "LLVM 23",
            ),
            (Versioned, &format!("{CLANG_22}{CLANG_23}"), "LLVM 22 or 23"),
            (Versioned, "", "LLVM 20 to 23"),
            (ReplayTool, CLANG_22, "LLVM 18 to 23"),
        ];
        for (entries, comment, expected) in cases {
            assert_eq!(of_host(entries, comment).to_string(), expected, "{comment:?}");
        }
    }

    #[test]
    fn a_signed_image_spares_reading_the_hosts_file_unless_there_are_stubs() {
        let evidence =
            |has_stubs| Evidence { entries: Some(Versioned), images: &[SIGNED_BY_23], has_stubs };
        assert_eq!(Dialect::decide(&evidence(false), || unreachable!()).to_string(), "LLVM 23");
        assert_eq!(Dialect::decide(&evidence(true), || CLANG_22.into()).to_string(), "LLVM 22");
    }

    #[test]
    fn a_module_of_llvm_17_is_told_by_its_container_or_its_signature() {
        let is_old = |entries, image: &[u8]| {
            Evidence { entries: Some(entries), images: &[image], has_stubs: false }.is_too_old()
        };
        let signed = |release: &[u8]| {
            let at = SIGNED_BY_23.windows(10).position(|it| it == b"version 23").unwrap() + 8;
            [&SIGNED_BY_23[..at], release, &SIGNED_BY_23[at + 2..]].concat()
        };
        assert!(is_old(Unversioned, container::MAGIC) && is_old(Unversioned, &signed(b"17")));
        assert!(!is_old(Versioned, container::MAGIC) && !is_old(Unversioned, &signed(b"18")));
    }

    #[test]
    fn a_question_is_answered_only_if_the_releases_agree() {
        let answers = |dialect: Dialect| (dialect.sections(), dialect.stubs());
        let [old, new, either] =
            [CLANG_22, CLANG_23, ""].map(|comment| of_host(Versioned, comment));
        assert_eq!(answers(old), (Some(Encoding::Indices), Some(StubLayout::Struct)));
        assert_eq!(answers(new), (Some(Encoding::ByteOffsets), Some(StubLayout::Pointers)));
        assert_eq!(answers(either), (None, None));
        assert_eq!(answers(of_host(Unversioned, "")), (Some(Encoding::Indices), None));
    }

    #[test]
    fn only_the_versions_and_sizes_of_supported_releases_are_known() {
        let known: Vec<_> = (0..9).filter_map(|it| Some((it, convention(it)?))).collect();
        let first = Convention::EnvironmentFirst;
        assert_eq!(known, [(2, first), (3, first), (5, Convention::Indirect)]);
        let dialect = of_host(Versioned, CLANG_22);
        assert_eq!(
            [48, 40, 56].map(|bytes| dialect.kernel_environment(bytes)),
            [Some(KernelLayout::SharedRecords), Some(KernelLayout::RecordPerTeam), None]
        );
        assert_eq!(
            [552, 2096, 8].map(|bytes| Dialect::UNKNOWN.rpc_client(bytes)),
            [Some(ClientLayout::WithoutDoorbell), Some(ClientLayout::WithDoorbell), None]
        );
    }
}

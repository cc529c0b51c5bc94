//! The construct that the calling thread is in, by which findings get their names and places.
#![forbid(unsafe_code)]

use std::cell::RefCell;
use std::mem::ManuallyDrop;

use davit_llvm::source::FLANG_FILE_PLACEHOLDER;
use davit_omp::{ConstructKind, Item, Label, Site};

use super::ledger::At;

pub(super) struct Context {
    /// `None` between constructs.
    pub kind: Option<ConstructKind>,
    pub at: At,
    /// The sites that were last found to have a place in the source, by a hash of each.
    pub placed: [Site; 32],
    pub device: usize,
    pub items: Vec<Item>,
    /// Device addresses in the storage that the construct's items refer to.
    pub mapped: Vec<usize>,
    /// The region's symbol, from its launch to its end; otherwise empty.
    pub kernel: String,
    /// Its parameters, each with its value.
    pub parameters: Vec<(Item, usize)>,
    /// Whether the construct is not deferred, but is compared with some that are.
    pub is_beside_deferred: bool,
    pub has_unmapped: bool,
    /// While it is compared, a hash of what each of its copies to the host is about to replace.
    pub replaced: Vec<u64>,
}

pub(super) fn with<T>(work: impl FnOnce(&mut Context) -> T) -> T {
    thread_local! {
        // It has no destructor, since other destructors may still offload.
        static CONTEXT: ManuallyDrop<RefCell<Context>> = const {
            ManuallyDrop::new(RefCell::new(Context {
                kind: None,
                at: At::NOWHERE,
                placed: [Site::NONE; _],
                device: 0,
                items: Vec::new(),
                mapped: Vec::new(),
                kernel: String::new(),
                parameters: Vec::new(),
                is_beside_deferred: false,
                has_unmapped: false,
                replaced: Vec::new(),
            }))
        };
    }
    CONTEXT.with(|context| work(&mut context.borrow_mut()))
}

impl Context {
    /// Where a construct is. flang gives regions no place and other constructs no file, so the
    /// stack stands in, unless the lack of names shows that it has no lines either.
    pub fn locate(&mut self, site: Site, items: &[Item]) -> At {
        let slot = &mut self.placed[site.0 / 8 % 32];
        if *slot == site || items.first().is_some_and(|item| item.name == Label::NONE) {
            return At::Construct(site);
        }
        if site.location().is_none_or(|location| location.file == FLANG_FILE_PLACEHOLDER) {
            return At::here();
        }
        *slot = site;
        At::Construct(site)
    }
}

//! The suppressions of `davit check`: reading a file, and matching its entries.
#![no_main]

#[path = "../../crates/davit-cli/src/check/suppressions.rs"]
mod suppressions;

libfuzzer_sys::fuzz_target!(|text: &str| {
    for entry in suppressions::parse(text) {
        assert!(entry.line > 0 && !entry.kind.is_empty() && !entry.file.is_empty());
        assert!(entry.matches(&entry.kind, &entry.variable, &entry.file, false), "{entry:?}");
        entry.matches("data-race", text, text, true);
    }
});

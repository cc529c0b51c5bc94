//! `OFFLOAD_TRACE`: a line on standard error for each call, in the form that LLVM's has.
#![forbid(unsafe_code)]

use std::fmt::Debug;
use std::sync::OnceLock;

use davit_process::setting::OFFLOAD_TRACE;
use davit_process::stderr::say;

use super::abi::{In, Location};
use super::failure::Outcome;

#[inline]
pub(super) fn is_on() -> bool {
    static IS_ON: OnceLock<bool> = OnceLock::new();
    *IS_ON.get_or_init(|| OFFLOAD_TRACE.get_or_default())
}

#[cold]
pub(super) fn print(
    name: &str,
    arguments: &[(&str, &dyn Debug)],
    location: In<Location>,
    outcome: &Outcome,
) {
    let arguments: Vec<_> =
        arguments.iter().map(|(name, value)| format!(".{name} = {value:?}")).collect();
    let mut line = format!("---> {name}({})-> ", arguments.join(", "));
    match outcome {
        Ok(()) => line += "OL_SUCCESS",
        Err(failure) => {
            line += "OL_ERRC";
            for letter in format!("{:?}", failure.code).chars() {
                line.extend(letter.is_uppercase().then_some('_'));
                line.push(letter.to_ascii_uppercase());
            }
        }
    }
    if let Ok(Location { function, file, line: row, column }) = location.read("") {
        let [function, file] =
            [&function, &file].map(|text| text.text("").unwrap_or(c"?").to_string_lossy());
        line += &format!(" in {function} at {file}:{row}:{column}");
    }
    if let Err(failure) = outcome {
        line += &format!("\n     *Error Details* {}", failure.details);
    }
    say(&(line + "\n"));
}

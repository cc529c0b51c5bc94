//! Messages from inside the program.

/// Writes in one piece, so that threads' lines do not mix. There is nowhere to report a failure to.
pub fn say(text: &str) {
    let _ = std::io::Write::write_all(&mut std::io::stderr(), text.as_bytes());
}

/// A warning of one line.
pub fn warn(message: &str) {
    say(&format!("davit: warning: {message}\n"));
}

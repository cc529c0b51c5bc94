//! Quantities, tables and progress, as people read them.

use std::ffi::CStr;
use std::io::{self, IsTerminal, Write};
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::Duration;

fn three_digits(value: f64, unit: &str) -> String {
    let decimals = usize::from(value < 99.95) + usize::from(value < 9.995);
    format!("{value:.decimals$} {unit}")
}

pub fn seconds(seconds: f64) -> String {
    let units = [(1.0, "s"), (1e-3, "ms"), (1e-6, "us")];
    match units.into_iter().find(|(size, _)| seconds >= 0.9995 * size) {
        Some((size, unit)) => three_digits(seconds / size, unit),
        None => format!("{:.0} ns", seconds * 1e9),
    }
}

pub fn bytes(bytes: u64) -> String {
    match (bytes.max(1).ilog2() as usize / 10).min(4) {
        0 => format!("{bytes} B"),
        power => {
            let unit = ["KiB", "MiB", "GiB", "TiB"][power - 1];
            three_digits(bytes as f64 / (1_u64 << (10 * power)) as f64, unit)
        }
    }
}

/// `1 launch`, `2 launches`.
pub fn count(count: u64, one: &str, many: &str) -> String {
    format!("{count} {}", if count == 1 { one } else { many })
}

/// `signal 11 (Segmentation fault)`.
pub fn signal_name(signal: i32) -> String {
    // SAFETY: the result is a C string that lasts until the next call.
    let name = unsafe { CStr::from_ptr(libc::strsignal(signal)) };
    format!("signal {signal} ({})", name.to_string_lossy())
}

/// Escapes control characters, so that text from a program cannot send commands to the terminal.
pub fn inert(text: &str) -> String {
    let escaped =
        |c: char| if c.is_control() { c.escape_default().collect() } else { c.to_string() };
    text.chars().map(escaped).collect()
}

pub struct Table {
    pub title: &'static str,
    pub headings: &'static [&'static str],
    /// The columns before this one hold numbers, and the others text.
    pub numbers: usize,
    pub rows: Vec<Vec<String>>,
}

impl Table {
    /// The headings and the first rows.
    pub fn lines(&self, most_rows: usize) -> String {
        let headings = self.headings.iter().map(|&heading| heading.to_owned()).collect();
        let cells = |row: &Vec<String>| row.iter().map(|cell| inert(cell)).collect();
        let rows = self.rows.iter().take(most_rows).map(cells);
        let rows: Vec<Vec<String>> = [headings].into_iter().chain(rows).collect();
        let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max();
        let mut text = String::new();
        for row in &rows {
            let padded = row.iter().enumerate().map(|(column, cell)| {
                let width = width(column).unwrap_or(0).min(60);
                if column < self.numbers {
                    format!("  {cell:>width$}")
                } else {
                    format!("  {cell:width$}")
                }
            });
            text += padded.collect::<String>().trim_end();
            text.push('\n');
        }
        text
    }
}

/// Does some work. If that takes long and a terminal is watching, shows `status` meanwhile.
pub fn with_progress<T>(status: impl Fn() -> String + Sync, work: impl FnOnce() -> T) -> T {
    const FIRST_DELAY: Duration = Duration::from_millis(700);
    const INTERVAL: Duration = Duration::from_millis(200);
    if !io::stderr().is_terminal() {
        return work();
    }
    let (working, done) = channel::<()>();
    let status = &status;
    std::thread::scope(|scope| {
        scope.spawn(move || {
            // The cursor is left at the line's start, so that the program's output covers it.
            let show =
                |line: &str| drop(io::stderr().write_all(format!("{line}\x1b[K\r").as_bytes()));
            let (mut pause, mut shown) = (FIRST_DELAY, String::new());
            while done.recv_timeout(pause) == Err(RecvTimeoutError::Timeout) {
                pause = INTERVAL;
                let line: String = inert(&status()).chars().take(78).collect();
                if line != shown {
                    show(&line);
                    shown = line;
                }
            }
            if !shown.is_empty() {
                show("");
            }
        });
        let _working = working;
        work()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quantities_have_three_digits() {
        let times = [0.0, 4.2e-8, 9.9996e-4, 0.012_34, 123.4].map(seconds);
        assert_eq!(times, ["0 ns", "42 ns", "1.00 ms", "12.3 ms", "123 s"]);
        assert_eq!([0, 1023, 1536, 5 << 30].map(bytes), ["0 B", "1023 B", "1.50 KiB", "5.00 GiB"]);
    }

    #[test]
    fn control_characters_are_spelled_out() {
        assert_eq!(inert("é\x1b[2J\n"), "é\\u{1b}[2J\\n");
    }
}

//! `davit selftest`: the conformance suite, with a row for each check and a column for each device.

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::{Result, bail};
use davit_conformance::{Images, Outcome, checks};

#[derive(clap::Args)]
pub struct Options {
    /// Check only this device, by its number in `davit devices`
    #[arg(long, value_name = "N")]
    device: Option<usize>,
}

pub fn run(options: &Options) -> Result<ExitCode> {
    crate::devices::List::find()?;
    let mut devices: Vec<_> = davit::devices().enumerate().collect();
    match (options.device, devices.len()) {
        (_, 0) => bail!("there are no devices; `davit devices` says why"),
        (Some(number), count) if number >= count => {
            bail!("there is no device {number}; the devices are 0 to {}", count - 1)
        }
        (only, _) => devices.retain(|&(number, _)| only.is_none_or(|only| only == number)),
    }

    // Not locked, since the checks run on other threads too.
    let mut out = io::stdout();
    for (number, device) in &devices {
        writeln!(
            out,
            "device {number}: {} ({})",
            device.info().name,
            device.platform().backend().name()
        )?;
    }
    let width = checks().map(|check| check.name.len()).max().unwrap_or(0);
    write!(out, "\n{:width$}", "check")?;
    devices.iter().try_for_each(|(number, _)| write!(out, "  {number:>7}"))?;

    let (mut passed, mut skipped, mut failed, mut notes) = (0, 0, 0, String::new());
    for check in checks() {
        write!(out, "\n{:width$}", check.name)?;
        for &(number, device) in &devices {
            // So that the screen shows which check a driver hangs or crashes in.
            out.flush()?;
            let (word, count, reason) = match check.run(device, Images::embedded_for(device)) {
                Outcome::Passed => ("ok", &mut passed, None),
                Outcome::Unsupported(reason) => ("skipped", &mut skipped, Some(reason)),
                Outcome::Failed(reason) => ("FAILED", &mut failed, Some(reason)),
            };
            *count += 1;
            notes.extend(
                reason.map(|why| format!("device {number}, {}: {word}: {why}\n", check.name)),
            );
            write!(out, "  {word:>7}")?;
        }
    }
    writeln!(out, "\n\n{notes}{passed} passed, {skipped} skipped as unsupported, {failed} failed")?;
    Ok(if failed == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

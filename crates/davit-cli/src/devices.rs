//! `davit devices`.

use std::io::{self, Write};

use anyhow::Result;
use davit::{Device, ErrorKind};
use serde_json::{Value, json};

#[derive(clap::Args)]
pub struct Options {
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn print(options: &Options) -> Result<()> {
    let mut unavailable = Vec::new();
    for platform in davit::platforms() {
        match platform.devices() {
            Ok([]) => unavailable.push((platform.backend().name(), "it has no devices".to_owned())),
            Ok(_) => {}
            Err(setting) if setting.kind() == ErrorKind::InvalidArgument => {
                return Err(setting.into());
            }
            Err(reason) => unavailable.push((platform.backend().name(), reason.to_string())),
        }
    }
    let mut out = io::stdout().lock();
    if options.json {
        let devices: Vec<_> = davit::devices().enumerate().map(device_json).collect();
        let unavailable: Vec<_> = unavailable
            .iter()
            .map(|(platform, why)| json!({"platform": platform, "reason": why}))
            .collect();
        writeln!(out, "{:#}", json!({"devices": devices, "unavailable": unavailable}))?;
        return Ok(());
    }
    writeln!(out, "{:>6}  {:<10}  {:>5}  {:>10}  name", "device", "platform", "units", "memory")?;
    for (number, device) in davit::devices().enumerate() {
        let (platform, info) = (device.platform().backend().name(), device.info());
        let gibibytes = info.memory_bytes as f64 / f64::from(1 << 30);
        let (units, name) = (info.compute_units, &info.name);
        writeln!(out, "{number:>6}  {platform:<10}  {units:>5}  {gibibytes:>6.1} GiB  {name}")?;
    }
    for (platform, reason) in unavailable {
        writeln!(out, "{platform} is unavailable: {reason}")?;
    }
    Ok(())
}

fn device_json((number, device): (usize, Device)) -> Value {
    let info = device.info();
    json!({
        "number": number,
        "platform": device.platform().backend().name(),
        "name": info.name,
        "vendor": info.vendor,
        "uid": info.uid,
        "architecture": info.architecture,
        "compute_units": info.compute_units,
        "memory_bytes": info.memory_bytes,
    })
}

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
    let list = List::find()?;
    let text = if options.json { format!("{:#}\n", list.json()) } else { list.text() };
    Ok(io::stdout().write_all(text.as_bytes())?)
}

/// The devices of every platform.
pub struct List {
    /// Each platform that has none, and why.
    unavailable: Vec<(&'static str, String)>,
}

impl List {
    /// Opens every driver. It fails only for a setting that cannot be read.
    pub fn find() -> davit::Result<Self> {
        let mut unavailable = Vec::new();
        for platform in davit::platforms() {
            let reason = match platform.devices() {
                Ok([]) => "it has no devices".to_owned(),
                Ok(_) => continue,
                Err(setting) if setting.kind() == ErrorKind::InvalidArgument => {
                    return Err(setting);
                }
                Err(reason) => reason.to_string(),
            };
            unavailable.push((platform.backend().name(), reason));
        }
        Ok(Self { unavailable })
    }

    pub fn json(&self) -> Value {
        let devices: Vec<_> = davit::devices().enumerate().map(device_json).collect();
        let reason = |(platform, why): &(_, _)| json!({"platform": platform, "reason": why});
        let unavailable: Vec<_> = self.unavailable.iter().map(reason).collect();
        json!({"devices": devices, "unavailable": unavailable})
    }

    pub fn text(&self) -> String {
        let mut text = String::from("device  platform    units      memory  name\n");
        for (number, device) in davit::devices().enumerate() {
            let (platform, info) = (device.platform().backend().name(), device.info());
            let gibibytes = info.memory_bytes as f64 / f64::from(1 << 30);
            let (units, name) = (info.compute_units, &info.name);
            text +=
                &format!("{number:>6}  {platform:<10}  {units:>5}  {gibibytes:>6.1} GiB  {name}\n");
        }
        for (platform, reason) in &self.unavailable {
            text += &format!("{platform} is unavailable: {reason}\n");
        }
        text
    }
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
        "driver_version": info.driver_version,
        "compute_units": info.compute_units,
        "memory_bytes": info.memory_bytes,
    })
}

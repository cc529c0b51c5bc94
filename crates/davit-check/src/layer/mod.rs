//! The layer that `davit check` wraps every platform in. It puts a strict device in front of each
//! CPU device and of the software GPU, and hides the others.

mod device;
mod program;

use davit_hal::emulator::{self, Emulator};
use davit_hal::{Device, Error, ErrorKind, Layer, Platform, Result};
use device::{Kind, StrictDevice};

pub(crate) struct CheckLayer;

impl Layer for CheckLayer {
    fn discover(&self, below: &dyn Platform) -> Result<Vec<Box<dyn Device>>> {
        if below.capabilities().is_software_gpu {
            let kind = Kind::Emulator { is_asked_for: emulator::is_asked_for()? };
            return Ok(vec![StrictDevice::wrap(kind, Box::new(Emulator::new()?))]);
        }
        // A region on such a device would pass for a checked one.
        if !below.capabilities().runs_host_code {
            let message = "`davit check` runs only the CPU device and the software GPU";
            return Err(Error::new(ErrorKind::Unavailable, message));
        }
        let wrap = |(position, plain)| StrictDevice::wrap(Kind::Cpu(position), plain);
        Ok(below.discover()?.into_iter().enumerate().map(wrap).collect())
    }
}

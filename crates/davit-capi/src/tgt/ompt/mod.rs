//! OMPT's device and target callbacks and its device traces, fed by the event stream.
//!
//! libomp finds and initializes the tool, and we ask it for the tool's callbacks. That starts
//! libomp, so it is done only if a tool can be present. It is done at the first event rather than
//! in `start`, because libomp and the tool's initializer both ask us for the number of devices.

mod caller;
mod devices;
mod operations;
mod pending;
mod presence;
mod records;
mod tool;
mod tracing;

use davit_omp::events::{self, Event, Observer};

pub(super) use devices::{module_registered, module_unregistered};

/// Subscribes to the event stream if the process may have a tool.
pub(crate) fn start() {
    if presence::may_have_tool() {
        events::subscribe(&Ompt);
    }
}

struct Ompt;

impl Observer for Ompt {
    fn observe(&self, event: &Event<'_>) {
        // Noted even while another thread is still initializing the tool.
        if let Event::DeviceStarted { number, device } = *event {
            devices::started(number, device);
        }
        let Some(tool) = tool::connect() else { return };
        match *event {
            Event::DeviceStarted { number, .. } => devices::initialize(tool, number),
            Event::ImageLoaded { device, module, path, image, .. } => {
                devices::load(tool, device, module, path, image);
            }
            Event::ImageUnloaded { device, module } => devices::unload(tool, device, module),
            _ => operations::observe(tool, event),
        }
    }
}

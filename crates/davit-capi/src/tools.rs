//! Starts the consumers of the OpenMP event stream that the environment asks for.

#[used]
#[unsafe(link_section = ".init_array")]
static INSTALL_AT_LOAD: extern "C" fn() = {
    extern "C" fn install() {
        davit_check::prepare();
        davit_omp::events::on_start(start);
    }
    install
};

/// Runs after the destructors of every library that uses this one.
#[used]
#[unsafe(link_section = ".fini_array")]
static FINISH_AT_EXIT: extern "C" fn() = {
    extern "C" fn finish() {
        crate::guard(|| (), davit_profile::finish);
        davit_check::finish();
    }
    finish
};

/// Runs when the program first asks for a device.
fn start() {
    crate::tgt::ompt::start();
    davit_check::start();
    davit_profile::start();
    davit_record::start();
}

/// For the workers of `davit check`, and no part of any interface.
#[unsafe(export_name = "davit_check_device_side")]
static DEVICE_SIDE: davit_check::device_side::DeviceSide =
    davit_check::device_side::DeviceSide::OWN;

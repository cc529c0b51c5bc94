//! Starts the consumers of the OpenMP event stream that the environment asks for.

#[used]
#[unsafe(link_section = ".init_array")]
static INSTALL_AT_LOAD: extern "C" fn() = {
    extern "C" fn install() {
        davit_omp::events::on_start(start);
    }
    install
};

/// Runs when the program first asks for a device.
fn start() {
    crate::tgt::ompt::start();
}

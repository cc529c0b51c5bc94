//! The interpreter.
//!
//! | Level | State | Behaviour |
//! |---|---|---|
//! | A launch | [`grid`] | [`worker`] takes blocks, and gives each a *slice* of time |
//! | A block | [`block`] | [`schedule`] gives each warp a *turn*; [`barrier`]; [`spin`] |
//! | A warp | [`warp`] | [`turn`] runs one *group* of lanes after another; [`call`]; [`collective`] |
//! | A group | [`processor`] | [`interpret`] runs its ops; [`access`]; [`library`] |

mod access;
mod barrier;
mod block;
mod call;
mod collective;
mod format;
mod grid;
mod interpret;
mod library;
mod processor;
mod schedule;
mod span;
mod spin;
mod turn;
mod warp;
mod worker;

use std::ops::Range;

use crate::code::Function;
use crate::cpu;
use crate::fault::LaunchError;
use crate::launch::{Launch, Report};
use crate::program::Program;
use grid::Grid;

/// Runs a launch that fits its kernel.
pub fn launch(
    program: &Program,
    kernel: &Function,
    shared: &[Range<u64>],
    static_shared_bytes: u32,
    launch: &Launch,
) -> Result<Report, LaunchError> {
    let _running = program.symbols.device.begin_launch();
    let grid = Grid::new(program, kernel, shared, static_shared_bytes, launch);
    let work = |index| cpu::with_default_float_modes(|| worker::work(&grid, index));
    match grid.workers {
        1 => work(0),
        count => launch.executor.for_each(count, &work),
    }
    grid.into_outcome()
}

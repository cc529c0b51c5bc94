//! One thread's share of a launch. It runs one block at a time, and takes on more only while
//! those that it has seem to wait, since they may be waiting for a block that has not started.

use davit_access::Event;

use super::block::Block;
use super::grid::{Grid, WorkerState};
use super::processor::{Result, Workspace};
use super::spin::Watch;
use crate::fault::LaunchError;

struct Worker<'g, 'l> {
    grid: &'g Grid<'l>,
    index: usize,
    workspace: Workspace,
    resident: Vec<(Block<'l>, Watch)>,
    /// A finished block, for its storage.
    spare: Option<Block<'l>>,
    steps: u64,
}

pub fn work(grid: &Grid, index: usize) {
    grid.set_state(index, WorkerState::Busy);
    let workspace = Workspace::default();
    let mut worker = Worker { grid, index, workspace, resident: Vec::new(), spare: None, steps: 0 };
    if let Err(fault) = worker.run() {
        grid.fail(LaunchError::Fault(fault));
    }
    grid.add_steps(worker.steps);
    grid.set_state(index, WorkerState::Absent);
}

impl Worker<'_, '_> {
    fn run(&mut self) -> Result<()> {
        let grid = self.grid;
        while !grid.should_stop() {
            if self.resident.is_empty() {
                let Some(number) = grid.take_block() else { break };
                self.admit(number);
            }
            let epoch = grid.epoch();
            let (mut are_all_waiting, mut are_all_stalled) = (true, true);
            for (block, watch) in &mut self.resident {
                self.workspace.regions.drop_freed();
                watch.begin_slice(block, epoch);
                block.run_slice(grid, &mut self.workspace, watch)?;
                let is_stalled = watch.end_slice(block, epoch);
                let activity = block.team.activity;
                are_all_waiting &= is_stalled || (activity.has_polled && !activity.has_changed);
                are_all_stalled &= is_stalled && !watch.has_read_host;
                // Only a watched block is known to have changed nothing.
                if !block.team.is_watched && grid.launch.is_checked {
                    grid.end_epoch();
                }
            }
            self.retire_finished();
            if !are_all_waiting {
                continue;
            }
            if let Some(number) = grid.take_extra_block() {
                grid.end_epoch();
                self.admit(number);
            } else if are_all_stalled
                && grid.launch.is_checked
                && grid.set_state(self.index, WorkerState::Stalled(epoch))
                && let Some(fault) = self.resident.iter().find_map(|it| it.0.deadlock(grid))
            {
                return Err(fault);
            } else {
                // What the blocks wait for may need this core.
                std::thread::yield_now();
            }
        }
        Ok(())
    }

    fn admit(&mut self, number: u64) {
        let mut block = self.spare.take().unwrap_or_default();
        block.start(self.grid, number);
        self.resident.push((block, Watch::default()));
    }

    fn retire_finished(&mut self) {
        while let Some(index) = self.resident.iter().position(|(block, _)| block.live == 0) {
            let (block, _) = self.resident.remove(index);
            self.steps += block.warps.iter().map(|it| it.steps).sum::<u64>();
            if let Some(sink) = self.grid.launch.sink {
                sink.event(Event::TeamEnd { team: block.team.number });
            }
            if !self.resident.is_empty() {
                self.grid.retire_extra_block();
            }
            self.spare = Some(block);
        }
    }
}

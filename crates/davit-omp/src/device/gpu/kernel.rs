//! A region's kernel on a grid: its shape, its shared memory and its launch environment.

use davit::{Arguments, Direction, Error, ErrorKind, Grid, Kernel, Result, Transfer};

use super::policy::{self, Environment, Limits, Mode};
use super::settings::SETTINGS;
use super::workspace::Workspace;
use crate::device::Device;
use crate::events::{self, Event};
use crate::{Convention, Launch};

/// The variable that tells LLVM's device runtime of its device.
pub(crate) const DEVICE_ENVIRONMENT: &str = "__omp_rtl_device_environment";
/// What LLVM's device runtime takes for a launch that has no environment.
const NO_ENVIRONMENT: u64 = u64::MAX;
/// The buffers that follow an environment start at multiples of this.
const BUFFER_ALIGN: usize = 256;

/// What bits 2 and 3 of a launch's flags ask for when shared memory is short.
const FALL_BACK_TO_NONE: u64 = 1;
const FALL_BACK_TO_GLOBAL: u64 = 2;

pub(crate) struct GridKernel {
    kernel: Kernel,
    /// `None` for a kernel that uses no device runtime.
    environment: Option<Environment>,
    limits: Limits,
}

impl GridKernel {
    pub fn new(kernel: Kernel) -> Result<Self> {
        let device = kernel.program().device();
        let name = format!("{}_kernel_environment", kernel.name());
        let environment = match crate::device::find_symbol(kernel.program(), &name)? {
            Some(symbol) => {
                let mut copy = [0; Environment::MAX_BYTES + 1];
                let (from, bytes) = (symbol.address, symbol.bytes.min(copy.len()));
                let to = copy.as_mut_ptr() as usize;
                // SAFETY: both sides have this many bytes.
                unsafe {
                    device.copy_raw(&Transfer { direction: Direction::ToHost, to, from, bytes })
                }?;
                let unknown = || format!("`{name}` is not in the layout of LLVM 19 to 23");
                let parsed = Environment::parse(&copy[..bytes]);
                Some(parsed.ok_or_else(|| Error::new(ErrorKind::IncompatibleImage, unknown()))?)
            }
            None => None,
        };
        // LLVM 22 has no device runtime for SPIR-V. What stands in for it has no workers to set
        // aside, so every further thread would run the body again.
        let is_serial = device.capabilities().compiles_spirv
            && environment.is_some_and(|environment| environment.mode == Mode::Generic)
            && crate::device::find_symbol(kernel.program(), DEVICE_ENVIRONMENT)?.is_none();
        let threads = if is_serial { 1 } else { kernel.max_group_items() };
        let limits = Limits::new(device, threads);
        Ok(Self { kernel, environment, limits })
    }

    pub fn name(&self) -> &str {
        self.kernel.name()
    }

    /// Runs it and waits. `words` holds a free word, then the program's parameters.
    ///
    /// # Safety
    /// The parameters are those that the compiler meant for this kernel.
    #[inline(never)]
    pub unsafe fn run(&self, device: &Device, launch: &Launch, words: &mut Vec<u64>) -> Result<()> {
        device.device.batch(|| {
            let mut workspace = Workspace::borrow(device)?;
            let stamp = |workspace: &mut Workspace| {
                events::is_observed().then(|| workspace.staging.queue().record().ok()).flatten()
            };
            let before = stamp(&mut workspace);
            // SAFETY: the caller's promise.
            let started = unsafe { self.start(&mut workspace, launch, words) };
            let after = stamp(&mut workspace);
            started.and(workspace.staging.wait())?;
            if let Some(Ok(time)) = before.zip(after).map(|(from, to)| to.duration_since(&from)) {
                events::emit(|| Event::KernelTimed(time));
            }
            Ok(())
        })
    }

    /// Queues it on a workspace.
    ///
    /// # Safety
    /// As for `run`.
    pub(crate) unsafe fn start(
        &self,
        workspace: &mut Workspace,
        launch: &Launch,
        words: &mut Vec<u64>,
    ) -> Result<()> {
        let environment = self.environment.unwrap_or_default();
        let (groups, group_size) = policy::shape(launch, &environment, &self.limits, &SETTINGS)
            .map_err(|cause| Error::new(ErrorKind::InvalidSize, cause))?;
        let shared_bytes = launch.shared_bytes.max(SETTINGS.shared_bytes) as usize;
        let mut grid = Grid::new(groups, group_size).with_shared_bytes(shared_bytes);
        let is_recent = matches!(launch.convention, Convention::Packed | Convention::Indirect);
        let hidden = match environment.records {
            _ if launch.convention == Convention::NoEnvironment => NO_ENVIRONMENT,
            Some(records) => {
                old_environment(workspace, environment.record_bytes as usize * records as usize)?
            }
            None if is_recent || environment.mode != Mode::Bare => self.new_environment(
                workspace,
                environment.record_bytes as usize,
                launch,
                &mut grid,
            )?,
            None => NO_ENVIRONMENT,
        };
        words[0] = hidden;
        if is_recent {
            words.push(hidden);
        }
        let arguments = &words[usize::from(launch.convention != Convention::EnvironmentFirst)..];
        // SAFETY: the caller's promise; the workspace keeps the environment until it has waited.
        unsafe {
            workspace.staging.queue().launch_raw(&self.kernel, &grid, Arguments::Words(arguments))
        }
    }

    /// From LLVM 23 on: a record for each team, and a stand-in for shared memory that is short.
    fn new_environment(
        &self,
        workspace: &mut Workspace,
        record_bytes: usize,
        launch: &Launch,
        grid: &mut Grid,
    ) -> Result<u64> {
        if record_bytes == 0 && grid.shared_bytes == 0 {
            return Ok(NO_ENVIRONMENT);
        }
        let room = self.kernel.program().device().info().shared_memory_bytes;
        let is_short = grid.shared_bytes + self.kernel.shared_bytes() > room;
        let (fallback, dynamic_bytes) = match launch.flags >> 2 & 3 {
            FALL_BACK_TO_NONE if is_short => (FALL_BACK_TO_NONE, 0),
            FALL_BACK_TO_GLOBAL if is_short => (FALL_BACK_TO_GLOBAL, grid.shared_bytes),
            _ => (0, grid.shared_bytes),
        };
        if fallback != 0 {
            grid.shared_bytes = 0;
        }
        let for_each_team =
            |bytes: usize| grid.groups.iter().fold(bytes, |all, &n| all.saturating_mul(n as usize));
        let records_bytes =
            for_each_team(record_bytes).min(isize::MAX as usize).next_multiple_of(BUFFER_ALIGN);
        let global_bytes =
            if fallback == FALL_BACK_TO_GLOBAL { for_each_team(dynamic_bytes) } else { 0 };
        let start =
            workspace.launch_memory((BUFFER_ALIGN + records_bytes).saturating_add(global_bytes))?;
        let place =
            |offset: usize, bytes: usize| if bytes == 0 { 0 } else { (start + offset) as u64 };
        let (records, global) =
            (place(BUFFER_ALIGN, records_bytes), place(BUFFER_ALIGN + records_bytes, global_bytes));
        // The third word starts with a counter, which must be zero.
        write(workspace, start, &[records, global, (dynamic_bytes as u64) << 32, fallback])
    }
}

/// Up to LLVM 22: two counters that must be zero, and the records of a reduction.
fn old_environment(workspace: &mut Workspace, records_bytes: usize) -> Result<u64> {
    if records_bytes == 0 {
        return Ok(NO_ENVIRONMENT);
    }
    let start = workspace.launch_memory(BUFFER_ALIGN + records_bytes)?;
    write(workspace, start, &[0, (start + BUFFER_ALIGN) as u64])
}

fn write(workspace: &mut Workspace, start: usize, environment: &[u64]) -> Result<u64> {
    // SAFETY: the address is that of the workspace's launch memory, which has room for it.
    unsafe { workspace.staging.write_words(start, environment) }.map(|()| start as u64)
}

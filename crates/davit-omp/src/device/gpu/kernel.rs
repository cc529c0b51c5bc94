//! A region's kernel on a grid: its shape, its shared memory and its launch environment.

use davit::{Arguments, Direction, Error, ErrorKind, Grid, Kernel, Result, Transfer};
use davit_llvm::Dialect;
use davit_llvm::environment::{
    DeviceEnvironment, KernelEnvironment, Mode, NO_LAUNCH_ENVIRONMENT, RecordPerTeamLaunch,
    Records, SharedRecordsLaunch,
};
use davit_llvm::launch::Fallback;

use super::policy::{self, Limits};
use super::settings::Settings;
use super::workspace::Workspace;
use crate::{Convention, Launch};

/// The buffers that follow a launch environment start at multiples of this.
const BUFFER_ALIGN: usize = 256;

pub(crate) struct GridKernel {
    kernel: Kernel,
    /// `None` for a kernel that uses no device runtime.
    environment: Option<KernelEnvironment>,
    limits: Limits,
}

/// Reads a kernel's environment from the device, if it has one.
fn read_environment(kernel: &Kernel, dialect: Dialect) -> Result<Option<KernelEnvironment>> {
    let name = KernelEnvironment::symbol(kernel.name());
    let Some(symbol) = crate::device::find_symbol(kernel.program(), &name)? else {
        return Ok(None);
    };
    let unknown = || {
        let message = format!("`{name}` is not in the layout of {}", Dialect::UNKNOWN);
        Error::new(ErrorKind::IncompatibleImage, message)
    };
    let layout = dialect.kernel_environment(symbol.bytes).ok_or_else(unknown)?;
    let mut copy = vec![0_u8; symbol.bytes];
    let (to, from, bytes) = (copy.as_mut_ptr() as usize, symbol.address, symbol.bytes);
    let transfer = Transfer { direction: Direction::ToHost, to, from, bytes };
    // SAFETY: both sides have this many bytes.
    unsafe { kernel.program().device().copy_raw(&transfer) }?;
    KernelEnvironment::parse(layout, &copy).ok_or_else(unknown).map(Some)
}

impl GridKernel {
    /// `dialect` is that of the kernel's module.
    pub fn new(kernel: Kernel, dialect: Dialect) -> Result<Self> {
        let device = kernel.program().device();
        let environment = read_environment(&kernel, dialect)?;
        // LLVM 22 has no device runtime for SPIR-V. What stands in for it has no workers to set
        // aside, so every further thread would run the body again.
        let is_serial = device.capabilities().compiles_spirv
            && environment.is_some_and(|environment| environment.mode == Mode::Generic)
            && crate::device::find_symbol(kernel.program(), DeviceEnvironment::SYMBOL)?.is_none();
        let threads = if is_serial { 1 } else { kernel.max_group_items() };
        let mut limits = Limits::new(device, threads);
        if device.capabilities().compiles_spirv
            && (is_serial || environment.is_some_and(|it| it.max_threads == Some(1)))
        {
            limits.fill_with_teams_of_one();
        }
        Ok(Self { kernel, environment, limits })
    }

    /// Queues it on a workspace. `words` holds a free word, then the program's parameters.
    ///
    /// # Safety
    /// The parameters are those that the compiler meant for this kernel.
    pub(crate) unsafe fn start(
        &self,
        workspace: &mut Workspace,
        settings: &Settings,
        launch: &Launch,
        words: &mut Vec<u64>,
    ) -> Result<()> {
        let environment = self.environment.unwrap_or(KernelEnvironment::bare(launch.convention));
        let (groups, group_size) = policy::shape(launch, &environment, &self.limits, settings)
            .map_err(|cause| Error::new(ErrorKind::InvalidSize, cause))?;
        let shared_bytes = launch.shared_bytes.max(settings.shared_bytes) as usize;
        let mut grid = Grid::new(groups, group_size).with_shared_bytes(shared_bytes);
        let record_bytes = environment.record_bytes as usize;
        let dyn_ptr = match environment.records {
            _ if launch.convention == Convention::NoEnvironment => NO_LAUNCH_ENVIRONMENT,
            Records::Shared(count) => {
                // In davit's own device runtime, teams do not take turns.
                let is_ours = self.kernel.program().device().capabilities().compiles_spirv;
                let count = if is_ours { count.max(groups[0]) } else { count };
                with_shared_records(workspace, record_bytes * count as usize)?
            }
            Records::PerTeam => {
                self.with_record_per_team(workspace, record_bytes, launch, &mut grid)?
            }
        };
        let arguments = match launch.convention {
            Convention::NoEnvironment => &words[1..],
            Convention::EnvironmentFirst => {
                words[0] = dyn_ptr;
                &words[..]
            }
            Convention::Indirect => {
                words.push(dyn_ptr);
                &words[1..]
            }
        };
        self.check_count(arguments.len())?;
        // SAFETY: the caller vouches for the program's parameters, and `dyn_ptr` is where the kernel's
        // convention has it. The workspace keeps the environment until it has waited.
        unsafe {
            if self.kernel.program().device().is_isolated() {
                workspace.staging.wait()?;
                return self.kernel.run(&grid, Arguments::Words(arguments));
            }
            workspace.staging.launch(&self.kernel, &grid, Arguments::Words(arguments))
        }
    }

    /// What only one side has may be anywhere in the list, so no part of it can be used.
    fn check_count(&self, given: usize) -> Result<()> {
        let taken = self.kernel.argument_bytes().filter(|_| self.environment.is_some());
        let Some(taken) = taken.map(|bytes| bytes.div_ceil(8)).filter(|&taken| taken < given)
        else {
            return Ok(());
        };
        let message = format!(
            "the host passes it {given} arguments, and it takes {taken}: the compiler has built the \
             region from different variables for the two sides, as a `metadirective` or an `#if` in \
             it can cause"
        );
        Err(Error::new(ErrorKind::InvalidArgument, message))
    }

    /// Makes a launch environment with a reduction record for each team. If the device has too little
    /// shared memory and the launch has a fallback, that takes the place of the grid's.
    fn with_record_per_team(
        &self,
        workspace: &mut Workspace,
        record_bytes: usize,
        launch: &Launch,
        grid: &mut Grid,
    ) -> Result<u64> {
        if record_bytes == 0 && grid.shared_bytes == 0 {
            return Ok(NO_LAUNCH_ENVIRONMENT);
        }
        let room = self.kernel.program().device().info().shared_memory_bytes;
        let is_short = grid.shared_bytes + self.kernel.shared_bytes() > room;
        let fallback = if is_short { launch.flags.fallback() } else { Fallback::Abort };
        let dynamic_bytes = if fallback == Fallback::Null { 0 } else { grid.shared_bytes };
        if fallback != Fallback::Abort {
            grid.shared_bytes = 0;
        }
        let for_each_team =
            |bytes: usize| grid.groups.iter().fold(bytes, |all, &n| all.saturating_mul(n as usize));
        let records_bytes =
            for_each_team(record_bytes).min(isize::MAX as usize).next_multiple_of(BUFFER_ALIGN);
        let global_bytes =
            if fallback == Fallback::GlobalMemory { for_each_team(dynamic_bytes) } else { 0 };
        let start =
            workspace.launch_memory((BUFFER_ALIGN + records_bytes).saturating_add(global_bytes))?;
        let address = |offset: usize, bytes: usize| if bytes == 0 { 0 } else { start + offset };
        let environment = RecordPerTeamLaunch {
            records: address(BUFFER_ALIGN, records_bytes),
            dynamic_bytes: dynamic_bytes as u32,
            fallback,
            fallback_memory: address(BUFFER_ALIGN + records_bytes, global_bytes),
        };
        write(workspace, start, &environment.words())
    }
}

/// Makes a launch environment with reduction records that the teams share.
fn with_shared_records(workspace: &mut Workspace, records_bytes: usize) -> Result<u64> {
    if records_bytes == 0 {
        return Ok(NO_LAUNCH_ENVIRONMENT);
    }
    let start = workspace.launch_memory(BUFFER_ALIGN + records_bytes)?;
    write(workspace, start, &SharedRecordsLaunch { records: start + BUFFER_ALIGN }.words())
}

/// Queues the upload of a launch environment, and gives its address.
fn write(workspace: &mut Workspace, start: usize, environment: &[u64]) -> Result<u64> {
    // SAFETY: the address is that of the workspace's launch memory, which has room for it.
    unsafe { workspace.staging.write_words(start, environment) }.map(|()| start as u64)
}

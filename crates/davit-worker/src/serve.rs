//! The loop that carries out requests, over any transport.

use std::ffi::{CString, c_int, c_void};
use std::io;
use std::ptr::NonNull;

use davit_check::protocol::{Call, Connection, Reply, Request};
use davit_check::segment::Segment;

use crate::gpu::Gpu;
use crate::images::Images;
use crate::instrumented::{self, Shares};
use crate::memory::Memory;
use crate::races::Races;
use crate::state::{Transport, Worker, worker};
use crate::watch::Watch;
use crate::{faults, images};

/// What must be done with the worker unlocked.
enum Job {
    Load { image: usize, libraries: Vec<CString>, data: Vec<u8> },
    Unload { image: usize },
    Launch(Call),
    Fork { rings: i32 },
}

/// Copies the process, and gives the copy its way to the rings in a segment.
type Fork = fn(i32) -> io::Result<Option<Box<dyn Transport>>>;

/// What only the request loop uses.
struct Server {
    images: Images,
    races: Races,
    shares: Shares,
    fork: Fork,
}

impl Worker {
    /// Carries out requests until one runs device code.
    fn next_job(&mut self, Server { images, races, .. }: &mut Server) -> io::Result<Job> {
        let Self { connection, memory, watch, gpu } = self;
        let connection = connection.as_mut().ok_or(io::ErrorKind::NotConnected)?;
        loop {
            let request = connection.receive()?;
            if let Some(gpu) = gpu {
                gpu.follow(&request, memory).map_err(io::Error::other)?;
            }
            match request {
                Request::Emulate => *gpu = Some(Gpu::new().map_err(io::Error::other)?),
                Request::Limit { .. } => {}
                Request::Open { pages } => memory.open(pages)?,
                Request::Close { pages } => memory.close(pages)?,
                Request::Share { segment, range } => {
                    std::mem::forget(Segment::attach(segment, range.start)?);
                }
                Request::Allocate { range, is_guarded } => memory.allocate(range, is_guarded),
                Request::Map { range, host, is_global } => memory.map(range, host, is_global),
                Request::Unmap { address } => memory.unmap(address),
                Request::Free { address } => {
                    memory.blocks.get(&address).inspect(|block| races.free(block));
                    memory.free(address);
                }
                Request::Changes { range } => {
                    connection.post(&Reply::Data { data: &memory.changes(range) })?;
                    connection.flush()?;
                }
                Request::Fork { rings } => return Ok(Job::Fork { rings }),
                Request::Write { address, route, data } => memory.write(address, route, data),
                Request::HostHolds { address, data } => memory.host_holds(address, data),
                Request::Read { range, route } => {
                    connection.post(&Reply::Data { data: memory.read(range, route) })?;
                    connection.flush()?;
                }
                Request::Redirect { table } => images.redirect(&table),
                Request::Find { image, name } => {
                    let found = gpu.as_mut().map(|gpu| gpu.find(image, &name));
                    connection.post(&found.unwrap_or_else(|| images.find(image, &name)))?;
                    connection.flush()?;
                }
                Request::Sync => {
                    connection.post(&Reply::done(memory.take_reports()))?;
                    connection.flush()?;
                }
                Request::Load { image, libraries, data } => {
                    return Ok(Job::Load { image, libraries, data: data.into() });
                }
                Request::Unload { image } => {
                    memory.forget_globals(|address| images::holds(image, address));
                    return Ok(Job::Unload { image });
                }
                Request::Launch { call, reach, traps } => {
                    memory.before_launch(reach);
                    *watch = (traps > 0).then(|| Watch::begin(memory, traps));
                    if call.is_instrumented {
                        memory.review_reach();
                        *watch = Some(Watch::of_guards());
                    }
                    return Ok(Job::Launch(call));
                }
            }
        }
    }
}

/// Returns only if the transport or the system fails.
pub(crate) fn serve(device: usize, transport: Box<dyn Transport>, fork: Fork) -> io::Result<()> {
    unsafe extern "C" {
        static stderr: *mut libc::FILE;
        fn on_exit(handler: extern "C" fn(c_int, *mut c_void), argument: *mut c_void) -> c_int;
    }
    extern "C" fn pass_on_exit(status: c_int, _: *mut c_void) {
        flush_output();
        let _ = worker().answer(&Reply::Exited { status });
    }
    worker().connection = Some(Connection::new(transport));
    faults::catch();
    // SAFETY: plain calls into the C library. With a buffer, a watched string is copied by code
    // that can be stepped, and not by the system.
    unsafe {
        on_exit(pass_on_exit, std::ptr::null_mut());
        libc::setvbuf(stderr, std::ptr::null_mut(), libc::_IOLBF, 0);
    }
    let shares = Shares::new(std::env::var_os(davit_check::ALL_ITERATIONS_VARIABLE).is_some());
    let mut server = Server { images: Images::new(device), races: Races::default(), shares, fork };
    let cause = loop {
        if let Err(cause) = serve_one_job(&mut server) {
            break cause;
        }
    };
    let _ = worker().answer(&Reply::Refused { message: format!("the worker failed: {cause}") });
    // SAFETY: it has no preconditions. Exit handlers would run the images' destructors.
    unsafe { libc::_exit(1) }
}

fn serve_one_job(server: &mut Server) -> io::Result<()> {
    let job = worker().next_job(server)?;
    let Server { images, races, shares, fork } = server;
    if let Job::Fork { rings } = job {
        return match fork(rings) {
            Ok(Some(transport)) => {
                // The old rings are not in this process.
                std::mem::forget(worker().connection.replace(Connection::new(transport)));
                Ok(())
            }
            Ok(None) => worker().answer(&Reply::done(Vec::new())),
            Err(cause) => worker().answer(&Reply::Refused { message: cause.to_string() }),
        };
    }
    let gpu = worker().gpu.take();
    if let Some(gpu) = gpu {
        return serve_on_gpu(gpu, job, races);
    }
    let (is_launch, memory) = (matches!(job, Job::Launch(_)), NonNull::from(&mut worker().memory));
    // SAFETY: the program answers for its own code and arguments. No request is served meanwhile.
    let outcome: davit::Result<bool> = faults::during(|| unsafe {
        match job {
            Job::Load { image, libraries, data } => images.load(image, &libraries, data)?,
            Job::Unload { image } => images.unload(image),
            Job::Launch(call) if call.is_instrumented => {
                let lent = images::device_side()?;
                instrumented::judging(lent, &call, (memory, races, shares), || images.run(&call))?;
                return Ok(shares.has_merged);
            }
            Job::Launch(call) => images.run(&call)?,
            Job::Fork { .. } => {}
        }
        Ok(false)
    });
    flush_output();
    let mut worker = worker();
    let cost = worker.watch.take().map(Watch::end);
    if is_launch {
        worker.memory.after_launch(cost.is_some());
    }
    let reply = match outcome {
        Ok(has_merged) => Reply::Done {
            reports: worker.memory.take_reports(),
            cost: cost.unwrap_or(0),
            has_merged,
        },
        Err(cause) => Reply::Refused { message: cause.to_string() },
    };
    worker.answer(&reply)
}

/// The software GPU raises no signal, so its memory is lent to it with the worker unlocked.
fn serve_on_gpu(mut gpu: Gpu, job: Job, races: &mut Races) -> io::Result<()> {
    let mut memory = std::mem::replace(&mut worker().memory, Memory::new());
    let outcome = match job {
        Job::Load { image, data, .. } => gpu.load(image, &data).map(|()| None),
        Job::Unload { image } => {
            gpu.unload(image, &mut memory);
            Ok(None)
        }
        Job::Launch(call) => gpu.run(&call, &mut memory, races),
        Job::Fork { .. } => Ok(None),
    };
    let reply = match outcome {
        Ok(None) => Reply::done(memory.take_reports()),
        Ok(Some(last)) => last,
        Err(cause) => Reply::Refused { message: cause.to_string() },
    };
    let mut worker = worker();
    (worker.gpu, worker.memory) = (Some(gpu), memory);
    worker.answer(&reply)
}

/// Device code's output comes before whatever the host writes next.
pub(crate) fn flush_output() {
    // SAFETY: null stands for every stream.
    unsafe { libc::fflush(std::ptr::null_mut()) };
}

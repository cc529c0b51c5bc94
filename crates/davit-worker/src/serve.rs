//! The loop that carries out requests, over any transport.

use std::ffi::{CString, c_int, c_void};
use std::io;

use davit_check::protocol::{Call, Connection, Reply, Request};
use davit_check::segment::Segment;

use crate::gpu::Gpu;
use crate::images::Images;
use crate::memory::Memory;
use crate::state::{Transport, Worker, worker};
use crate::watch::Watch;
use crate::{faults, images};

/// What must be done with the worker unlocked.
enum Job {
    Load { image: usize, libraries: Vec<CString>, data: Vec<u8> },
    Unload { image: usize },
    Launch(Call),
}

impl Worker {
    /// Carries out requests until one runs device code.
    fn next_job(&mut self, images: &mut Images) -> io::Result<Job> {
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
                Request::Map { range, is_global } => memory.map(range, is_global),
                Request::Unmap { address } => memory.unmap(address),
                Request::Free { address } => memory.free(address),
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
                    connection.post(&Reply::Done { reports: memory.take_reports(), cost: 0 })?;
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
                    return Ok(Job::Launch(call));
                }
            }
        }
    }
}

/// Returns only if the transport or the system fails.
pub(crate) fn serve(device: usize, transport: Box<dyn Transport>) -> io::Result<()> {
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
    let mut images = Images::new(device);
    let cause = loop {
        if let Err(cause) = serve_one_job(&mut images) {
            break cause;
        }
    };
    let _ = worker().answer(&Reply::Refused { message: format!("the worker failed: {cause}") });
    // SAFETY: it has no preconditions. Exit handlers would run the images' destructors.
    unsafe { libc::_exit(1) }
}

fn serve_one_job(images: &mut Images) -> io::Result<()> {
    let job = worker().next_job(images)?;
    let gpu = worker().gpu.take();
    if let Some(gpu) = gpu {
        return serve_on_gpu(gpu, job);
    }
    let is_launch = matches!(job, Job::Launch(_));
    // SAFETY: the program answers for its own code and arguments.
    let outcome = faults::during(|| unsafe {
        match job {
            Job::Load { image, libraries, data } => images.load(image, &libraries, data),
            Job::Unload { image } => {
                images.unload(image);
                Ok(())
            }
            Job::Launch(call) => images.run(&call),
        }
    });
    flush_output();
    let mut worker = worker();
    let cost = worker.watch.take().map_or(0, Watch::end);
    if is_launch {
        worker.memory.after_launch();
    }
    let reply = match outcome {
        Ok(()) => Reply::Done { reports: worker.memory.take_reports(), cost },
        Err(cause) => Reply::Refused { message: cause.to_string() },
    };
    worker.answer(&reply)
}

/// The software GPU raises no signal, so its memory is lent to it with the worker unlocked.
fn serve_on_gpu(mut gpu: Gpu, job: Job) -> io::Result<()> {
    let mut memory = std::mem::replace(&mut worker().memory, Memory::new());
    let outcome = match job {
        Job::Load { image, data, .. } => gpu.load(image, &data).map(|()| None),
        Job::Unload { image } => {
            gpu.unload(image, &mut memory);
            Ok(None)
        }
        Job::Launch(call) => gpu.run(&call, &mut memory),
    };
    let reply = match outcome {
        Ok(None) => Reply::Done { reports: memory.take_reports(), cost: 0 },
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

//! The traits that a backend implements. Every method may be called from any thread, at once.

use std::any::Any;
use std::ops::Range;
use std::time::Duration;

use crate::{
    Backend, Capabilities, Command, Destination, DeviceInfo, Error, ErrorKind, Kernel, Limit,
    MemoryKind, NativeHandles, Result, Symbol, Transfer,
};

/// One driver. Creating it does nothing; only `discover` may open the driver.
pub trait Platform: Send + Sync {
    /// The interface that it speaks.
    fn backend(&self) -> Backend;

    /// What it can do, and what it needs.
    fn capabilities(&self) -> &'static Capabilities;

    /// Whether the image is in a format of this backend, judged without opening the driver.
    fn recognizes(&self, image: &[u8]) -> bool;

    /// Opens the driver and lists its devices, without starting any. Called at most once.
    /// An absent driver is `Unavailable`, with the reason.
    fn discover(&self) -> Result<Vec<Box<dyn Device>>>;
}

/// One device. It starts on the first call that needs it, and is never dropped.
pub trait Device: Any + Send + Sync {
    /// Its properties.
    fn info(&self) -> &DeviceInfo;

    /// The size of its memory, for a backend that knows it at less cost than all of `info`.
    fn memory_bytes(&self) -> usize {
        self.info().memory_bytes
    }

    /// How much of that memory no process has allocated, if the driver says.
    fn free_bytes(&self) -> Result<Option<usize>> {
        Ok(None)
    }

    /// Whether its code runs in another process, which also holds its memory. Its addresses then mean
    /// nothing here, even if its platform [runs host code](Capabilities::runs_host_code). The tool
    /// that keeps it so wants each launch from the thread that it is for, and not from a queue's.
    fn is_isolated(&self) -> bool {
        false
    }

    /// Whether it should be used only for a module that has no host code.
    fn is_last_resort(&self) -> bool {
        false
    }

    /// Whether it watches the bounds of each allocation, which must then not be pooled or shared.
    fn guards_allocations(&self) -> bool {
        false
    }

    /// Whether the byte after each allocation is part of no other memory.
    fn fences_allocations(&self) -> bool {
        self.guards_allocations()
    }

    /// Whether it is known that no memory is at an address. A driver that checks the addresses of
    /// commands itself need not say.
    fn is_unmapped(&self, _address: usize) -> bool {
        false
    }

    /// Allocates `bytes` (not 0) at a multiple of `align` (a power of two, at most 2 MiB).
    fn allocate(&self, kind: MemoryKind, bytes: usize, align: usize) -> Result<usize>;

    /// Gives memory back to the driver.
    ///
    /// # Safety
    /// The values are those of one live allocation, which no work still uses.
    unsafe fn free(&self, kind: MemoryKind, address: usize, bytes: usize, align: usize);

    /// Pins host memory, and returns the address at which kernels reach it.
    ///
    /// # Safety
    /// The range stays allocated until it is unregistered.
    unsafe fn register_host(&self, address: usize, bytes: usize) -> Result<usize>;

    /// Undoes `register_host`.
    ///
    /// # Safety
    /// The host address is that of a registered range, which no work still uses.
    unsafe fn unregister_host(&self, address: usize) -> Result<()>;

    /// Lets kernels follow any pointer of the host process, if they can be made to. Says whether they can.
    ///
    /// # Safety
    /// From now on kernels are sound on the host's memory too.
    unsafe fn open_host_memory(&self) -> bool {
        self.info().reaches_host_memory
    }

    /// Whether either side of an `OnDevice` copy given to this device may be `peer`'s memory.
    fn reaches(&self, peer: &dyn Device) -> bool;

    /// Says why this device cannot run the image, as far as that shows without loading it.
    fn check_image(&self, image: &[u8]) -> Result<()>;

    /// Loads a copy of an image that passed `check_image`, with its own global variables.
    ///
    /// # Safety
    /// Loading may run the image's constructors.
    unsafe fn load(&self, image: &[u8]) -> Result<Box<dyn Program>>;

    /// For a device that loads through the system loader: readies an image that passed `check_image`,
    /// without calling the loader. A layer that forwards `load` to such a device forwards this too.
    fn stage(&self, _image: &[u8]) -> Result<Option<Box<dyn StagedImage>>> {
        Ok(None)
    }

    /// Carries out a command and waits for it. It is not ordered against any stream.
    ///
    /// # Safety
    /// Every range in the command is valid, and a kernel is sound on its arguments.
    unsafe fn execute(&self, command: &Command<'_>) -> Result<()>;

    /// Whether a command may queue behind a running kernel of another stream.
    fn shares_engines(&self) -> bool {
        false
    }

    /// As `execute` of a copy or a fill, on a device that [shares engines](Self::shares_engines), for a caller that a
    /// running kernel may be waiting for.
    ///
    /// # Safety
    /// As for [`execute`](Self::execute).
    unsafe fn execute_beside_kernels(&self, _command: &Command<'_>) -> Result<()> {
        Err(Error::new(
            ErrorKind::Deadlock,
            "this device cannot copy for an RPC callback, since the kernel occupies it",
        ))
    }

    /// Makes copies in order and waits for all. A device for which each wait is a round trip can
    /// share one among them.
    ///
    /// # Safety
    /// As for [`execute`](Self::execute), for every copy and until this returns.
    unsafe fn copy_all(&self, mut transfers: &mut dyn Iterator<Item = Transfer>) -> Result<()> {
        // SAFETY: the caller vouches for each.
        (&mut transfers).try_for_each(|each| unsafe { self.execute(&Command::Copy(&each)) })
    }

    /// As `execute`, with a label by which a language runtime tells a [layer](crate::Layer) what the
    /// command is for. The two agree on its type; a backend ignores it.
    ///
    /// # Safety
    /// As for [`execute`](Self::execute), and as the label's type says.
    unsafe fn execute_labelled(&self, command: &Command<'_>, _label: &dyn Any) -> Result<()> {
        // SAFETY: the caller vouches for the command.
        unsafe { self.execute(command) }
    }

    /// A new in-order stream, or `None` if the driver has no asynchronous work of its own; a
    /// queue then calls `execute` from a thread.
    fn create_stream(&self) -> Result<Option<Box<dyn Stream>>>;

    /// Calls `work` once. A backend may do here what each call in it would otherwise repeat.
    fn batch(&self, work: &mut dyn FnMut()) {
        work();
    }

    /// Sets the size of a resource that the driver provides to kernels.
    fn set_limit(&self, _limit: Limit, _bytes: usize) -> Result<()> {
        Err(Error::new(ErrorKind::Unsupported, "the device has no such limit"))
    }

    /// The driver's own handles for the device, which this starts.
    fn native_handles(&self) -> Result<NativeHandles> {
        Ok(NativeHandles::default())
    }

    /// Destroys what the backend keeps for reuse, and stops the device if nothing else holds it.
    /// The device starts again when it is next used.
    fn release_idle(&self) {}
}

/// An image that is ready for the system loader.
pub trait StagedImage: Send + Sync {
    /// Loads it, unless an earlier result is still alive. All results are then handles to one copy.
    ///
    /// # Safety
    /// Loading may run the image's constructors.
    unsafe fn load(&self) -> Result<Box<dyn Program>>;
}

/// A loaded image. It is dropped after its kernels, once no work uses it.
pub trait Program: Send + Sync {
    /// The kernel of that name, if there is one.
    fn kernel(&self, name: &str) -> Result<Option<Box<dyn Kernel>>>;

    /// The global variable of that name or, failing that, the function.
    fn symbol(&self, name: &str) -> Result<Option<Symbol>>;

    /// Readies the kernel that runs the image's constructors or destructors, if the loader does
    /// not run them, and names it. The caller launches it once, on one work-item.
    fn prepare(&self, _stage: Stage) -> Result<Option<&'static str>> {
        Ok(None)
    }
}

/// The two ends of a program's life.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    /// After loading.
    Construction,
    /// Before unloading.
    Destruction,
}

/// A driver's in-order queue. It is dropped only when idle.
///
/// `submit`, `prefetch`, `mark` and `wait_for` are called by one thread at a time; `finish` may be called
/// beside them, by several.
pub trait Stream: Send + Sync {
    /// Starts a command after all earlier ones, without waiting.
    ///
    /// # Safety
    /// As for [`Device::execute`], until the command has finished.
    unsafe fn submit(&self, command: &Command<'_>) -> Result<()>;

    /// Hints that a range of managed memory should move, after earlier commands.
    fn prefetch(&self, _addresses: Range<usize>, _to: Destination) -> Result<()> {
        Ok(())
    }

    /// Waits for at least the work submitted before the call, and reports its failure.
    fn finish(&self) -> Result<()>;

    /// A marker that is reached when the work submitted so far has finished.
    fn mark(&self, timed: bool) -> Result<Box<dyn Marker>>;

    /// Holds later work back until a marker of the same device is reached, without waiting. The
    /// marker outlives that work.
    fn wait_for(&self, marker: &dyn Marker) -> Result<()>;

    /// The driver's own handle, for interoperation.
    fn native_handle(&self) -> usize;
}

/// A point in a stream. It may outlive the stream, and be dropped before it is reached.
pub trait Marker: Any + Send + Sync {
    /// Whether it has been reached.
    fn is_reached(&self) -> Result<bool>;

    /// Waits until it is reached.
    fn wait(&self) -> Result<()>;

    /// The device's time since `earlier`. Both are timed, reached, and of one device.
    fn since(&self, earlier: &dyn Marker) -> Result<Duration>;
}

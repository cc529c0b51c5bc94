//! The entry points of `libLLVMOffload.so.23.1` that are new, or differ from 22's of the same name.
#![allow(non_snake_case, reason = "the names are the header's")]

use super::abi::{Address, Handle, In, InitArguments, LaunchProperty, LaunchSize, Location, Out};
use super::devices::Backends;
use super::failure::{Code, Outcome, RawError};
use super::{Class, call, entry_points, info, launches, memory, queues, session};

entry_points! {
    "davit_23_", Class::Init:
    olInit(InitArgs: In<InitArguments>) => start;
}

entry_points! {
    "davit_23_", Class::Work:
    olMemAllocAligned(
        Device: Handle, Type: u32, Size: usize, Alignment: usize, AllocationOut: Out<usize>
    ) => memory::allocate_aligned;
    olMemPrefetch(Queue: Handle, Count: usize, Mems: In<usize>, Sizes: In<usize>, Flags: u32)
        => memory::prefetch;
    olMemUnregister(Device: Handle, Ptr: Address, Flags: u32) => unregister;
    olCreateEvent(Queue: Handle, Flags: u32, Event: Out<Handle>) => create_event;
    olLaunchKernel(
        Queue: Handle, Device: Handle, Kernel: Handle, LaunchSizeArgs: In<LaunchSize>,
        Properties: In<LaunchProperty>, NumArgs: usize, ArgPtrs: In<In<u8>>, ArgSizes: In<usize>
    ) => launches::launch_list;
    olGetKernelMaxCooperativeGroupCount(
        Device: Handle, Kernel: Handle, LaunchSizeArgs: In<LaunchSize>, MaxGroupCount: Out<u32>
    ) => launches::max_cooperative_groups;
}

entry_points! {
    "davit_23_", Class::Query:
    olGetDeviceInfo(Device: Handle, PropName: u32, PropSize: usize, PropValue: Out<u8>)
        => info::get[info::device];
    olGetDeviceInfoSize(Device: Handle, PropName: u32, PropSizeRet: Out<usize>)
        => info::size[info::device];
}

fn start(arguments: In<InitArguments>) -> Outcome {
    // Before the argument is read, which a client of 22 does not pass.
    super::rival::refuse_if_either_is_global();
    if arguments.is_null() {
        return session::start(Backends::ALL);
    }
    let (bytes, least) = (arguments.declared_bytes()?, size_of::<InitArguments>());
    if bytes < least {
        return Code::InvalidSize
            .fail(format!("the Size of ol_init_args_t is {bytes}, but must be at least {least}"));
    }
    session::start(match arguments.read("the arguments")? {
        InitArguments { count: 0, .. } => Backends::ALL,
        InitArguments { count, backends, .. } => {
            Backends::of(backends.slice(count as usize, "the platforms")?)
        }
    })
}

/// `olMemRegister` always pins, whatever its flags, so the last user always unpins.
fn unregister(device: Handle, pointer: Address, _flags: u32) -> Outcome {
    memory::unregister(device, pointer)
}

/// The one flag asks for timing, which every event has.
fn create_event(queue: Handle, flags: u32, out: Out<Handle>) -> Outcome {
    if flags > 1 {
        return Code::InvalidEnumeration.fail(format!("{flags} is no flag of an event"));
    }
    queues::create_event(queue, out)
}

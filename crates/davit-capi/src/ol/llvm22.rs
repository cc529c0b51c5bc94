//! The entry points of `libLLVMOffload.so.22.1`, and four that later releases added without a
//! change to any other. Parameters have the header's names, which the trace prints.
#![allow(non_snake_case, reason = "the names are the header's")]

use std::ffi::c_char;

use davit::RpcFunction;

use super::abi::{Address, Handle, HostFunction, In, LaunchSize, Location, Out, Visitor};
use super::failure::RawError;
use super::{
    Class, call, devices, entry_points, info, launches, memory, programs, queues, rpc, session,
};

entry_points! {
    "davit_", Class::Init:
    olInit() => session::start[devices::Backends::ALL];
}

entry_points! {
    "davit_", Class::Work:
    olShutDown() => session::shut_down;
    olPlatformRegisterRPCCallback(Platform: Handle, Callback: Option<RpcFunction>)
        => rpc::register_callback;

    olMemAlloc(Device: Handle, Type: u32, Size: usize, AllocationOut: Out<usize>)
        => memory::allocate;
    olMemFree(Address: Address) => memory::free;
    olMemRegister(Device: Handle, Ptr: Address, Size: usize, Flags: u32, PinnedPtr: Out<usize>)
        => memory::register;
    olMemUnregister(Device: Handle, Ptr: Address) => memory::unregister;
    olMemFill(Queue: Handle, Ptr: Address, PatternSize: usize, PatternPtr: In<u8>, FillSize: usize)
        => memory::fill;
    olMemcpy(
        Queue: Handle, DstPtr: Address, DstDevice: Handle, SrcPtr: Address, SrcDevice: Handle,
        Size: usize
    ) => memory::copy;

    olCreateQueue(Device: Handle, Queue: Out<Handle>) => queues::create;
    olDestroyQueue(Queue: Handle) => queues::destroy;
    olSyncQueue(Queue: Handle) => queues::synchronize;
    olQueryQueue(Queue: Handle, IsComplete: Out<bool>) => queues::query;
    olLaunchHostFunction(Queue: Handle, Callback: HostFunction, UserData: Address)
        => queues::host_function;
    olWaitEvents(Queue: Handle, Events: In<Handle>, NumEvents: usize) => queues::wait_for_events;
    olCreateEvent(Queue: Handle, Event: Out<Handle>) => queues::create_event;
    olDestroyEvent(Event: Handle) => queues::destroy_event;
    olSyncEvent(Event: Handle) => queues::synchronize_event;

    olIsValidBinary(Device: Handle, ProgData: In<u8>, ProgDataSize: usize, Valid: Out<bool>)
        => programs::is_valid;
    olCreateProgram(Device: Handle, ProgData: In<u8>, ProgDataSize: usize, Program: Out<Handle>)
        => programs::create;
    olDestroyProgram(Program: Handle) => programs::destroy;
    olCalculateOptimalOccupancy(
        Device: Handle, Kernel: Handle, SharedMemory: usize, GroupSize: Out<usize>
    ) => launches::occupancy;
    olLaunchKernel(
        Queue: Handle, Device: Handle, Kernel: Handle, ArgumentsData: In<u8>, ArgumentsSize: usize,
        LaunchSizeArgs: In<LaunchSize>
    ) => launches::launch_block;
}

entry_points! {
    "davit_", Class::Query:
    olIteratePlatforms(Callback: Visitor, UserData: Address) => devices::iterate_platforms;
    olIterateDevices(Callback: Visitor, UserData: Address) => devices::iterate_devices;
    olGetEventElapsedTime(StartEvent: Handle, EndEvent: Handle, ElapsedTime: Out<f32>)
        => queues::elapsed_time;
    olGetSymbol(Program: Handle, Name: In<c_char>, Kind: u32, Symbol: Out<Handle>)
        => programs::symbol;

    olGetPlatformInfo(Platform: Handle, PropName: u32, PropSize: usize, PropValue: Out<u8>)
        => info::get[info::platform];
    olGetPlatformInfoSize(Platform: Handle, PropName: u32, PropSizeRet: Out<usize>)
        => info::size[info::platform];
    olGetDeviceInfo(Device: Handle, PropName: u32, PropSize: usize, PropValue: Out<u8>)
        => info::get[info::device_22];
    olGetDeviceInfoSize(Device: Handle, PropName: u32, PropSizeRet: Out<usize>)
        => info::size[info::device_22];
    olGetQueueInfo(Queue: Handle, PropName: u32, PropSize: usize, PropValue: Out<u8>)
        => info::get[info::queue];
    olGetQueueInfoSize(Queue: Handle, PropName: u32, PropSizeRet: Out<usize>)
        => info::size[info::queue];
    olGetEventInfo(Event: Handle, PropName: u32, PropSize: usize, PropValue: Out<u8>)
        => info::get[info::event];
    olGetEventInfoSize(Event: Handle, PropName: u32, PropSizeRet: Out<usize>)
        => info::size[info::event];
    olGetSymbolInfo(Symbol: Handle, PropName: u32, PropSize: usize, PropValue: Out<u8>)
        => info::get[info::symbol];
    olGetSymbolInfoSize(Symbol: Handle, PropName: u32, PropSizeRet: Out<usize>)
        => info::size[info::symbol];
    olGetMemInfo(Ptr: Address, PropName: u32, PropSize: usize, PropValue: Out<u8>)
        => info::get[info::allocation];
    olGetMemInfoSize(Ptr: Address, PropName: u32, PropSizeRet: Out<usize>)
        => info::size[info::allocation];
}

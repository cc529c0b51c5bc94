/* The interface of libLLVMOffload.so.22.1 and 23.1, as davit provides it. Any thread may make any
 * call. */
#ifndef DAVIT_OFFLOAD_API_H
#define DAVIT_OFFLOAD_API_H

#include "OffloadTypes.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Declares a function, and a twin that also takes a place in the source for OFFLOAD_TRACE. */
#define DAVIT_OL(name, ...)                                                                        \
  ol_result_t name(__VA_ARGS__);                                                                   \
  ol_result_t name##WithCodeLoc(__VA_ARGS__, ol_code_location_t *CodeLocation)

/* These are counted. The last olShutDown waits for all queues and destroys every object. */
#if DAVIT_OFFLOAD_RELEASE >= 23
DAVIT_OL(olInit, const ol_init_args_t *InitArgs);
#else
ol_result_t olInit(void);
ol_result_t olInitWithCodeLoc(ol_code_location_t *CodeLocation);
#endif
ol_result_t olShutDown(void);
ol_result_t olShutDownWithCodeLoc(ol_code_location_t *CodeLocation);

/* Visits every platform, present or not, and opens no driver. Newer than LLVM 22. */
DAVIT_OL(olIteratePlatforms, ol_platform_iterate_cb_t Callback, void *UserData);

/* Visits GPUs, davit's CPU devices, other drivers' CPU devices, and last the host device. */
DAVIT_OL(olIterateDevices, ol_device_iterate_cb_t Callback, void *UserData);

/* Adds a callback for calls from the platform's kernels, for the rest of the process. It starts
 * nothing. Newer than LLVM 22. */
DAVIT_OL(olPlatformRegisterRPCCallback, ol_platform_handle_t Platform,
         ol_platform_rpc_cb_t Callback);

/* The memory is aligned to 256 bytes. */
DAVIT_OL(olMemAlloc, ol_device_handle_t Device, ol_alloc_type_t Type, size_t Size,
         void **AllocationOut);

/* Does not wait: the memory is reused only after the work now queued has finished. */
DAVIT_OL(olMemFree, void *Address);

/* Pins host memory. A range within one that is registered adds a user; a partial overlap is
 * refused. Each call is undone by one olMemUnregister. */
DAVIT_OL(olMemRegister, ol_device_handle_t Device, void *Ptr, size_t Size,
         ol_memory_register_flags_t Flags, void **PinnedPtr);
#if DAVIT_OFFLOAD_RELEASE >= 23
DAVIT_OL(olMemUnregister, ol_device_handle_t Device, void *Ptr, ol_memory_register_flags_t Flags);
#else
DAVIT_OL(olMemUnregister, ol_device_handle_t Device, void *Ptr);
#endif

/* With a null Queue, copies, fills and launches finish before they return. Host pointers go with
 * the host device. */
DAVIT_OL(olMemcpy, ol_queue_handle_t Queue, void *DstPtr, ol_device_handle_t DstDevice,
         const void *SrcPtr, ol_device_handle_t SrcDevice, size_t Size);
DAVIT_OL(olMemFill, ol_queue_handle_t Queue, void *Ptr, size_t PatternSize, const void *PatternPtr,
         size_t FillSize);
#if DAVIT_OFFLOAD_RELEASE >= 23
/* Properties is null, or ends with OL_KERNEL_LAUNCH_PROP_END. The arguments are copied. */
DAVIT_OL(olLaunchKernel, ol_queue_handle_t Queue, ol_device_handle_t Device,
         ol_symbol_handle_t Kernel, const ol_kernel_launch_size_args_t *LaunchSizeArgs,
         const ol_kernel_launch_prop_t *Properties, size_t NumArgs, void **ArgPtrs,
         const size_t *ArgSizes);

/* The most groups that can run at once, with this group size and shared memory. */
DAVIT_OL(olGetKernelMaxCooperativeGroupCount, ol_device_handle_t Device, ol_symbol_handle_t Kernel,
         const ol_kernel_launch_size_args_t *LaunchSizeArgs, uint32_t *MaxGroupCount);

/* Alignment is a power of two, up to 2 MiB. */
DAVIT_OL(olMemAllocAligned, ol_device_handle_t Device, ol_alloc_type_t Type, size_t Size,
         size_t Alignment, void **AllocationOut);

/* A hint to move managed memory. Flags has exactly one direction. */
DAVIT_OL(olMemPrefetch, ol_queue_handle_t Queue, size_t Count, const void **Mems,
         const size_t *Sizes, ol_mem_migration_flags_t Flags);

/* So that linking with 22's library, which would misread these calls, fails. */
__attribute__((used)) static __typeof__(olMemPrefetch) *const davit_needs_23 = olMemPrefetch;
#else
DAVIT_OL(olLaunchKernel, ol_queue_handle_t Queue, ol_device_handle_t Device,
         ol_symbol_handle_t Kernel, const void *ArgumentsData, size_t ArgumentsSize,
         const ol_kernel_launch_size_args_t *LaunchSizeArgs);
#endif

/* An in-order queue that any number of threads may share. Destroying it cancels nothing. */
DAVIT_OL(olCreateQueue, ol_device_handle_t Device, ol_queue_handle_t *Queue);
DAVIT_OL(olDestroyQueue, ol_queue_handle_t Queue);

/* Waits for the work submitted before the call, and gives its first unreported failure. */
DAVIT_OL(olSyncQueue, ol_queue_handle_t Queue);

/* Does not wait. IsComplete may be null. Newer than LLVM 22. */
DAVIT_OL(olQueryQueue, ol_queue_handle_t Queue, bool *IsComplete);

/* The callback runs after earlier work and before later work. It may call this interface, but gets
 * OL_ERRC_INVALID_QUEUE if it waits for its own queue. */
DAVIT_OL(olLaunchHostFunction, ol_queue_handle_t Queue, ol_host_function_cb_t Callback,
         void *UserData);

/* An event is complete when the work submitted before it is. It may outlive its queue. */
#if DAVIT_OFFLOAD_RELEASE >= 23
DAVIT_OL(olCreateEvent, ol_queue_handle_t Queue, ol_event_flags_t Flags, ol_event_handle_t *Event);
#else
DAVIT_OL(olCreateEvent, ol_queue_handle_t Queue, ol_event_handle_t *Event);
#endif
DAVIT_OL(olDestroyEvent, ol_event_handle_t Event);
DAVIT_OL(olSyncEvent, ol_event_handle_t Event);

/* Holds later work back until the events, of any devices, are complete. */
DAVIT_OL(olWaitEvents, ol_queue_handle_t Queue, ol_event_handle_t *Events, size_t NumEvents);

/* Waits for two events of one device, and gives the milliseconds between them. Newer than LLVM 22.
 * */
DAVIT_OL(olGetEventElapsedTime, ol_event_handle_t StartEvent, ol_event_handle_t EndEvent,
         float *ElapsedTime);

/* The image is copied. A program owns the handles of its symbols. */
DAVIT_OL(olCreateProgram, ol_device_handle_t Device, const void *ProgData, size_t ProgDataSize,
         ol_program_handle_t *Program);
DAVIT_OL(olDestroyProgram, ol_program_handle_t Program);
DAVIT_OL(olIsValidBinary, ol_device_handle_t Device, const void *ProgData, size_t ProgDataSize,
         bool *Valid);
DAVIT_OL(olGetSymbol, ol_program_handle_t Program, const char *Name, ol_symbol_kind_t Kind,
         ol_symbol_handle_t *Symbol);

/* The best group size, if each work-item needs SharedMemory bytes of dynamic shared memory. */
DAVIT_OL(olCalculateOptimalOccupancy, ol_device_handle_t Device, ol_symbol_handle_t Kernel,
         size_t SharedMemory, size_t *GroupSize);

/* Each Info function writes a property to a buffer, whose least size its Size twin gives. */
DAVIT_OL(olGetPlatformInfo, ol_platform_handle_t Platform, ol_platform_info_t PropName,
         size_t PropSize, void *PropValue);
DAVIT_OL(olGetPlatformInfoSize, ol_platform_handle_t Platform, ol_platform_info_t PropName,
         size_t *PropSizeRet);
DAVIT_OL(olGetDeviceInfo, ol_device_handle_t Device, ol_device_info_t PropName, size_t PropSize,
         void *PropValue);
DAVIT_OL(olGetDeviceInfoSize, ol_device_handle_t Device, ol_device_info_t PropName,
         size_t *PropSizeRet);
DAVIT_OL(olGetQueueInfo, ol_queue_handle_t Queue, ol_queue_info_t PropName, size_t PropSize,
         void *PropValue);
DAVIT_OL(olGetQueueInfoSize, ol_queue_handle_t Queue, ol_queue_info_t PropName,
         size_t *PropSizeRet);
DAVIT_OL(olGetEventInfo, ol_event_handle_t Event, ol_event_info_t PropName, size_t PropSize,
         void *PropValue);
DAVIT_OL(olGetEventInfoSize, ol_event_handle_t Event, ol_event_info_t PropName,
         size_t *PropSizeRet);
DAVIT_OL(olGetSymbolInfo, ol_symbol_handle_t Symbol, ol_symbol_info_t PropName, size_t PropSize,
         void *PropValue);
DAVIT_OL(olGetSymbolInfoSize, ol_symbol_handle_t Symbol, ol_symbol_info_t PropName,
         size_t *PropSizeRet);
DAVIT_OL(olGetMemInfo, const void *Ptr, ol_mem_info_t PropName, size_t PropSize, void *PropValue);
DAVIT_OL(olGetMemInfoSize, const void *Ptr, ol_mem_info_t PropName, size_t *PropSizeRet);

#undef DAVIT_OL

#ifdef __cplusplus
}
#endif

#endif

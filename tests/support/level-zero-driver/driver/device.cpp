// The driver, its one device, contexts and memory, and the injection of failures.
#include "state.h"

static const auto DRIVER = reinterpret_cast<ze_driver_handle_t>(0x11);
static const auto DEVICE = reinterpret_cast<ze_device_handle_t>(0x21);

// Makes the `nth` next call of a function fail, or of any function for "*". Gives whether the last
// such failure is still to come. A lost device stays lost.
extern "C" bool zeTestInject(const char *function, unsigned nth, unsigned result) {
  std::lock_guard lock(state.mutex);
  bool was_pending = state.countdown != 0;
  state.failing = function;
  state.countdown = nth;
  state.failure = ze_result_t(result);
  return was_pending;
}

static bool cannot_fail(const std::string &function) {
  return function.find("Destroy") != std::string::npos || function == "zeMemFree";
}

static void inject(const char *function) {
  if ((!state.countdown && !state.lost) || cannot_fail(function))
    return;
  bool fails = (state.failing == "*" || state.failing == function) && !state.lost && !--state.countdown;
  // A failed wait tells the caller that the work is over, so it has to be.
  if (fails || state.lost)
    state.progress.wait(*held, [] {
      for (List *list : state.lists)
        if (!list->pending.empty()) {
          list->hurried = true;
          list->wake.notify_one();
          return false;
        }
      return true;
    });
  state.lost |= fails && state.failure == ZE_RESULT_ERROR_DEVICE_LOST;
  if (fails || state.lost)
    throw Refusal{state.lost ? ZE_RESULT_ERROR_DEVICE_LOST : state.failure};
}

ze_result_t enter(const char *function, const void *exclusive, const std::function<void()> &body) {
  static auto &inside = *new std::multiset<const void *>;
  static auto &door = *new std::mutex;
  bool is_alone = true;
  if (exclusive) {
    std::lock_guard lock(door);
    inside.insert(exclusive);
    is_alone = inside.count(exclusive) == 1;
  }
  ze_result_t result = ZE_RESULT_SUCCESS;
  try {
    std::unique_lock lock(state.mutex);
    current_function = function;
    held = &lock;
    require(is_alone, "two threads use the handle at once");
    inject(function);
    body();
  } catch (Refusal refusal) {
    result = refusal.result;
  }
  if (exclusive) {
    std::lock_guard lock(door);
    inside.erase(inside.find(exclusive));
  }
  return result;
}

static void start() {
  if (state.context)
    return;
  cl_platform_id platform;
  if (getenv("ZE_TEST_DRIVER_IS_BROKEN") || clGetPlatformIDs(1, &platform, nullptr) ||
      clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &state.device, nullptr))
    throw Refusal{ZE_RESULT_ERROR_UNINITIALIZED};
  state.context = clCreateContext(nullptr, 1, &state.device, nullptr, nullptr, nullptr);
}

__attribute__((constructor)) static void read_version() {
  if (const char *minor = getenv("ZE_TEST_DRIVER_MINOR_VERSION"))
    state.version = ZE_MAKE_VERSION(1, atoi(minor));
}

__attribute__((destructor)) static void report_leaks() {
  std::lock_guard lock(state.mutex);
  for (auto &object : state.objects)
    fprintf(stderr, "LEAK of a %s\n", object.second->kind);
}

static ze_result_t init_drivers(uint32_t *count, ze_driver_handle_t *drivers, void *) {
  return enter("zeInitDrivers", nullptr, [&] {
    start();
    give(count, drivers, 1, [&](size_t) { *drivers = DRIVER; });
  });
}

TABLE(Global, ze_global_dditable_t) {
  out->pfnInit = [](ze_init_flags_t) { return enter("zeInit", nullptr, start); };
  if (std::min(version, state.version) >= ZE_MAKE_VERSION(1, 10))
    reinterpret_cast<void **>(out)[1] = reinterpret_cast<void *>(init_drivers);
}

TABLE(Driver, ze_driver_dditable_t) {
  ENTRY(Driver, Get, nullptr, (uint32_t *count, ze_driver_handle_t *drivers),
        give(count, drivers, 1, [&](size_t) { *drivers = DRIVER; }););
  ENTRY(Driver, GetApiVersion, nullptr, (ze_driver_handle_t, ze_api_version_t *to),
        *to = ze_api_version_t(state.version););
  ENTRY(Driver, GetProperties, nullptr, (ze_driver_handle_t, ze_driver_properties_t *to),
        to->uuid = {{1}};
        to->driverVersion = 1 << 24 | (state.version & 0xffff) << 16;);
  ENTRY(Driver, GetExtensionProperties, nullptr,
        (ze_driver_handle_t, uint32_t *count, ze_driver_extension_properties_t *to),
        give(count, to, state.version >= VERSION_1_7, [&](size_t) {
          strcpy(to->name, ZE_RELAXED_ALLOCATION_LIMITS_EXP_NAME);
        }););
}

static void expect_type(ze_structure_type_t found, ze_structure_type_t wanted) {
  require(found == wanted, "the struct has the wrong stype");
}

TABLE(Device, ze_device_dditable_t) {
  ENTRY(Device, Get, nullptr, (ze_driver_handle_t, uint32_t *count, ze_device_handle_t *devices),
        give(count, devices, 1, [&](size_t) { *devices = DEVICE; }););
  ENTRY(Device, GetProperties, nullptr, (ze_device_handle_t, ze_device_properties_t *to),
        bool in_hertz = to->stype == ZE_STRUCTURE_TYPE_DEVICE_PROPERTIES_1_2;
        *to = {to->stype, to->pNext, ZE_DEVICE_TYPE_GPU};
        to->maxMemAllocSize = MAX_ALLOCATION;
        to->numSlices = to->numEUsPerSubslice = 1;
        to->numSubslicesPerSlice = 2;
        to->numThreadsPerEU = MAX_GROUP_ITEMS / 16;
        to->timerResolution = in_hertz ? TICKS_PER_SECOND : 1000000000 / TICKS_PER_SECOND;
        to->timestampValidBits = TIMESTAMP_BITS;
        to->uuid = {{2}};
        strcpy(to->name, "Level Zero test device"););
  ENTRY(Device, GetComputeProperties, nullptr,
        (ze_device_handle_t, ze_device_compute_properties_t *to),
        expect_type(to->stype, ZE_STRUCTURE_TYPE_DEVICE_COMPUTE_PROPERTIES);
        to->maxTotalGroupSize = to->maxGroupSizeX = to->maxGroupSizeY = MAX_GROUP_ITEMS;
        to->maxGroupSizeZ = 64;
        to->maxGroupCountX = to->maxGroupCountY = to->maxGroupCountZ = UINT32_MAX;
        to->maxSharedLocalMemory = LOCAL_BYTES;
        to->numSubGroupSizes = 1;
        to->subGroupSizes[0] = 16;);
  ENTRY(Device, GetModuleProperties, nullptr,
        (ze_device_handle_t, ze_device_module_properties_t *to),
        expect_type(to->stype, ZE_STRUCTURE_TYPE_DEVICE_MODULE_PROPERTIES);
        to->spirvVersionSupported = ZE_MAKE_VERSION(1, 4);
        to->flags = ZE_DEVICE_MODULE_FLAG_FP16 | ZE_DEVICE_MODULE_FLAG_FP64;);
  ENTRY(Device, GetMemoryProperties, nullptr,
        (ze_device_handle_t, uint32_t *count, ze_device_memory_properties_t *to),
        give(count, to, 2, [&](size_t index) {
          expect_type(to[index].stype, ZE_STRUCTURE_TYPE_DEVICE_MEMORY_PROPERTIES);
          to[index].totalSize = MEMORY_BYTES / 2;
        }););
  ENTRY(Device, GetMemoryAccessProperties, nullptr,
        (ze_device_handle_t, ze_device_memory_access_properties_t *to),
        expect_type(to->stype, ZE_STRUCTURE_TYPE_DEVICE_MEMORY_ACCESS_PROPERTIES);
        // The first is what GPU Max reports, and the second Arc B.
        to->hostAllocCapabilities = lacks("atomics") ? 1 : lacks("concurrency") ? 3 : 0xf;
        to->deviceAllocCapabilities = to->sharedSingleDeviceAllocCapabilities = 0xf;
        to->sharedSystemAllocCapabilities = state.version >= VERSION_1_7 ? 0xf : 0;);
  // The first group only copies, to catch a caller that takes ordinal 0 for granted.
  ENTRY(Device, GetCommandQueueGroupProperties, nullptr,
        (ze_device_handle_t, uint32_t *count, ze_command_queue_group_properties_t *to),
        give(count, to, 2, [&](size_t index) {
          expect_type(to[index].stype, ZE_STRUCTURE_TYPE_COMMAND_QUEUE_GROUP_PROPERTIES);
          to[index].flags = ZE_COMMAND_QUEUE_GROUP_PROPERTY_FLAG_COPY;
          if (index == COMPUTE_ORDINAL)
            to[index].flags |= ZE_COMMAND_QUEUE_GROUP_PROPERTY_FLAG_COMPUTE;
          to[index].maxMemoryFillPatternSize = MAX_PATTERN;
          to[index].numQueues = QUEUE_COUNT;
        }););
}

TABLE(Context, ze_context_dditable_t) {
  ENTRY(Context, Create, nullptr,
        (ze_driver_handle_t, const ze_context_desc_t *, ze_context_handle_t *to),
        create<Context>("context", nullptr, to););
  ENTRY(Context, Destroy, context, (ze_context_handle_t context), destroy<Context>(context););
  ENTRY(Context, MakeMemoryResident, nullptr,
        (ze_context_handle_t context, ze_device_handle_t, void *address, size_t bytes),
        find<Context>(context);
        require(allocation_of(address, bytes), "the memory is not an allocation"););
}

const void *allocation_of(const void *address, size_t bytes) {
  auto after = state.objects.upper_bound(address);
  if (after == state.objects.begin())
    return nullptr;
  auto &[start, object] = *--after;
  auto *allocation = dynamic_cast<Allocation *>(object.get());
  size_t offset = uintptr_t(address) - uintptr_t(start);
  if (!allocation || offset >= allocation->bytes)
    return nullptr;
  require(bytes <= allocation->bytes - offset, "the range runs past the end of its allocation");
  return start;
}

// All three kinds are host memory of OpenCL's, and start out as rubbish.
static void *allocate(ze_context_handle_t context, const void *extension, size_t bytes, size_t align) {
  find<Context>(context);
  auto *limits = (const ze_relaxed_allocation_limits_exp_desc_t *)extension;
  require(!limits || state.version >= VERSION_1_7, "the driver has no such extension");
  bool is_relaxed = limits && limits->stype == ZE_STRUCTURE_TYPE_RELAXED_ALLOCATION_LIMITS_EXP_DESC &&
                    limits->flags == ZE_RELAXED_ALLOCATION_LIMITS_EXP_FLAG_MAX_SIZE;
  require((align & (align - 1)) == 0, "the alignment is not a power of two");
  if (align > 128)
    throw Refusal{ZE_RESULT_ERROR_UNSUPPORTED_ALIGNMENT};
  if (bytes > MAX_ALLOCATION && !is_relaxed)
    throw Refusal{ZE_RESULT_ERROR_UNSUPPORTED_SIZE};
  if (state.allocated + bytes > MEMORY_BYTES)
    throw Refusal{ZE_RESULT_ERROR_OUT_OF_DEVICE_MEMORY};
  void *address = clHostMemAllocINTEL(state.context, nullptr, bytes, align, nullptr);
  if (!address)
    throw Refusal{ZE_RESULT_ERROR_OUT_OF_HOST_MEMORY};
  memset(address, 0xa5, std::min<size_t>(bytes, 1 << 20));
  auto allocation = std::make_shared<Allocation>();
  allocation->kind = "block of memory";
  allocation->parent = context;
  state.allocated += allocation->bytes = bytes;
  state.objects[address] = allocation;
  return address;
}

TABLE(Mem, ze_mem_dditable_t) {
  using Host = const ze_host_mem_alloc_desc_t *;
  using Device = const ze_device_mem_alloc_desc_t *;
  ENTRY(Mem, AllocHost, nullptr,
        (ze_context_handle_t context, Host wanted, size_t bytes, size_t align, void **to),
        *to = allocate(context, wanted->pNext, bytes, align););
  ENTRY(Mem, AllocDevice, nullptr,
        (ze_context_handle_t context, Device wanted, size_t bytes, size_t align, ze_device_handle_t,
         void **to),
        *to = allocate(context, wanted->pNext, bytes, align););
  ENTRY(Mem, AllocShared, nullptr,
        (ze_context_handle_t context, Device wanted, Host, size_t bytes, size_t align,
         ze_device_handle_t, void **to),
        *to = allocate(context, wanted->pNext, bytes, align););
  ENTRY(Mem, Free, address, (ze_context_handle_t context, void *address),
        require(find<Allocation>(address)->parent == context, "the memory is of another context");
        state.allocated -= destroy<Allocation>(address)->bytes;
        clMemFreeINTEL(state.context, address););
}

// Old loaders refuse a driver that lacks any table.
#define EMPTY(interface, name)                                                                     \
  int empty_##interface##name() asm(#interface "Get" #name "ProcAddrTable");                       \
  int empty_##interface##name() { return ZE_RESULT_SUCCESS; }
EMPTY(ze, CommandQueue) EMPTY(ze, Fence) EMPTY(ze, Image) EMPTY(ze, Sampler)
EMPTY(ze, PhysicalMem) EMPTY(ze, VirtualMem) EMPTY(zes, Device) EMPTY(zes, Diagnostics)
EMPTY(zes, Driver) EMPTY(zes, Engine) EMPTY(zes, FabricPort) EMPTY(zes, Fan) EMPTY(zes, Firmware)
EMPTY(zes, Frequency) EMPTY(zes, Led) EMPTY(zes, Memory) EMPTY(zes, PerformanceFactor)
EMPTY(zes, Power) EMPTY(zes, Psu) EMPTY(zes, Ras) EMPTY(zes, Scheduler) EMPTY(zes, Standby)
EMPTY(zes, Temperature) EMPTY(zet, CommandList) EMPTY(zet, Context) EMPTY(zet, Debug)
EMPTY(zet, Device) EMPTY(zet, Kernel) EMPTY(zet, MetricGroup) EMPTY(zet, Metric)
EMPTY(zet, MetricQueryPool) EMPTY(zet, MetricQuery) EMPTY(zet, MetricStreamer)
EMPTY(zet, Module) EMPTY(zet, TracerExp)

// davit's C API beside direct calls to the same driver, in one run. `make bench-spirv` builds and
// runs it on each driver. It fails if a ratio misses its target.
#define _GNU_SOURCE
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl_ext.h>
#include <OffloadAPI.h>
#include <dlfcn.h>
#include <level_zero/ze_api.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define OK(call)                                                                                   \
  if (call) fputs(#call " failed\n", stderr), exit(2)

enum { ROUNDS = 61, LAUNCHES = 500, BYTES = 64 << 20 };

static char image[1 << 20], *host;
static size_t image_bytes;

struct side {
  void (*launch)(void);
  void (*copy)(void *to, void *from);
  void *memory;
};
static struct side ours, direct;

static ol_device_handle_t device, host_device;
static ol_queue_handle_t queue;
static ol_program_handle_t program;
static ol_symbol_handle_t kernel;

static void ol_launch(void) {
  ol_kernel_launch_size_args_t size = {1, {1, 1, 1}, {1, 1, 1}, 0};
  OK(olLaunchKernel(queue, device, kernel, &ours.memory, 8, &size) || olSyncQueue(queue));
}

static void ol_copy(void *to, void *from) {
  OK(olMemcpy(queue, to, to == host ? host_device : device, from, to == host ? device : host_device, BYTES));
  OK(olSyncQueue(queue));
}

static bool choose(ol_device_handle_t candidate, void *unused) {
  bool accepts = false;
  ol_device_type_t type;
  OK(olGetDeviceInfo(candidate, OL_DEVICE_INFO_TYPE, sizeof type, &type));
  if (type == OL_DEVICE_TYPE_HOST) host_device = candidate;
  else if (!olIsValidBinary(candidate, image, image_bytes, &accepts) && accepts) device = candidate;
  return true;
}

static void start_davit(void) {
  OK(olInit() || olIterateDevices(choose, NULL) || olCreateQueue(device, &queue));
  ours = (struct side){ol_launch, ol_copy};
  OK(olMemAlloc(device, OL_ALLOC_TYPE_DEVICE, BYTES, &ours.memory));
}

static void load(void) {
  OK(olCreateProgram(device, image, image_bytes, &program));
  OK(olGetSymbol(program, "empty", OL_SYMBOL_KIND_KERNEL, &kernel));
  ol_launch();
}

#ifndef LEVEL_ZERO
static cl_command_queue cl_queue;
static cl_kernel cl_empty;
static clSetKernelArgMemPointerINTEL_fn cl_set_pointer;
static clEnqueueMemcpyINTEL_fn cl_memcpy;

static void cl_launch(void) {
  size_t one = 1;
  OK(cl_set_pointer(cl_empty, 0, direct.memory));
  OK(clEnqueueNDRangeKernel(cl_queue, cl_empty, 1, NULL, &one, &one, 0, NULL, NULL) || clFinish(cl_queue));
}

static void cl_copy(void *to, void *from) { OK(cl_memcpy(cl_queue, CL_TRUE, to, from, BYTES, 0, NULL, NULL)); }

static void start_direct(void) {
  cl_platform_id platform;
  cl_device_id id;
  OK(clGetPlatformIDs(1, &platform, NULL) || clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &id, NULL));
#define EXTENSION(name) ((name##_fn)clGetExtensionFunctionAddressForPlatform(platform, #name))
  cl_set_pointer = EXTENSION(clSetKernelArgMemPointerINTEL);
  cl_memcpy = EXTENSION(clEnqueueMemcpyINTEL);
  cl_context context = clCreateContext(NULL, 1, &id, NULL, NULL, NULL);
  cl_queue = clCreateCommandQueueWithProperties(context, id, NULL, NULL);
  cl_program built = clCreateProgramWithIL(context, image, image_bytes, NULL);
  OK(clBuildProgram(built, 1, &id, "-cl-std=CL3.0", NULL, NULL));
  cl_empty = clCreateKernel(built, "empty", NULL);
  direct = (struct side){cl_launch, cl_copy, EXTENSION(clDeviceMemAllocINTEL)(context, id, NULL, BYTES, 0, NULL)};
}
#else
static ze_command_list_handle_t list;
static ze_kernel_handle_t ze_empty;
// Later than Debian's header, as is the flag for an in-order list.
static ze_result_t (*ze_synchronize)(ze_command_list_handle_t, uint64_t);
enum { IN_ORDER = 2, COMPUTE_ORDINAL = 1 };

static void ze_launch(void) {
  OK(zeKernelSetArgumentValue(ze_empty, 0, 8, &direct.memory));
  OK(zeCommandListAppendLaunchKernel(list, ze_empty, &(ze_group_count_t){1, 1, 1}, NULL, 0, NULL));
  OK(ze_synchronize(list, UINT64_MAX));
}

static void ze_copy(void *to, void *from) {
  OK(zeCommandListAppendMemoryCopy(list, to, from, BYTES, NULL, 0, NULL) || ze_synchronize(list, UINT64_MAX));
}

static void start_direct(void) {
  uint32_t one = 1;
  ze_driver_handle_t driver;
  ze_device_handle_t id;
  ze_context_handle_t context;
  ze_module_handle_t module;
  ze_command_queue_desc_t in_order = {ZE_STRUCTURE_TYPE_COMMAND_QUEUE_DESC, NULL, COMPUTE_ORDINAL, 0,
                                      IN_ORDER, ZE_COMMAND_QUEUE_MODE_ASYNCHRONOUS};
  ze_module_desc_t spirv = {ZE_STRUCTURE_TYPE_MODULE_DESC, NULL, ZE_MODULE_FORMAT_IL_SPIRV,
                            image_bytes, (uint8_t *)image};
  ze_device_mem_alloc_desc_t on_device = {ZE_STRUCTURE_TYPE_DEVICE_MEM_ALLOC_DESC};
  ze_synchronize = dlsym(RTLD_DEFAULT, "zeCommandListHostSynchronize");
  direct = (struct side){ze_launch, ze_copy};
  OK(zeInit(0) || zeDriverGet(&one, &driver) || zeDeviceGet(driver, &one, &id));
  OK(zeContextCreate(driver, &(ze_context_desc_t){ZE_STRUCTURE_TYPE_CONTEXT_DESC}, &context));
  OK(zeCommandListCreateImmediate(context, id, &in_order, &list));
  OK(zeModuleCreate(context, id, &spirv, &module, NULL));
  OK(zeKernelCreate(module, &(ze_kernel_desc_t){ZE_STRUCTURE_TYPE_KERNEL_DESC, NULL, 0, "empty"}, &ze_empty));
  OK(zeKernelSetGroupSize(ze_empty, 1, 1, 1));
  OK(zeMemAllocDevice(context, &on_device, BYTES, 0, id, &direct.memory));
}
#endif

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * 1e6 + time.tv_nsec / 1e3;
}

static void launches(struct side *side) { for (int i = 0; i < LAUNCHES; i++) side->launch(); }
static void to_device(struct side *side) { side->copy(side->memory, host); }
static void to_host(struct side *side) { side->copy(host, side->memory); }

static int by_value(const void *a, const void *b) { return *(double *)a < *(double *)b ? -1 : 1; }
static double median(double *values) { return qsort(values, ROUNDS, 8, by_value), values[ROUNDS / 2]; }

// The sides take turns, so that a change in the machine's load hits both. The ratio is the median
// of the rounds' ratios.
static bool compare(const char *name, void (*work)(struct side *), int steps, double most) {
  double times[2][ROUNDS], ratios[ROUNDS];
  for (int round = 0; round < ROUNDS; round++) {
    for (int turn = 0; turn < 2; turn++) {
      int side = (round + turn) % 2;
      double began = now();
      work(side ? &direct : &ours);
      times[side][round] = (now() - began) / steps;
    }
    ratios[round] = times[0][round] / times[1][round];
  }
  double ratio = median(ratios);
  printf("  %-18s %9.1f us, direct %9.1f us: %.2fx (at most %.2fx)%s\n", name, median(times[0]),
         median(times[1]), ratio, most, ratio > most ? "  MISSED" : "");
  return ratio <= most;
}

// spirv compare|load IMAGE. `load` prints the microseconds up to the end of a first launch.
int main(int argc, char **argv) {
  image_bytes = fread(image, 1, sizeof image, fopen(argv[2], "rb"));
  start_davit();
  double began = now();
  load();
  if (!strcmp(argv[1], "load")) return printf("%.0f\n", now() - began) < 0;
  start_direct();
  host = memset(aligned_alloc(4096, BYTES), 1, BYTES);
  bool met = compare("launch and wait", launches, LAUNCHES, 1.15);
  met &= compare("64 MiB to device", to_device, 1, 1 / 0.95);
  met &= compare("64 MiB to host", to_host, 1, 1 / 0.95);
  fflush(stdout);
  // Nothing here is released, and the test driver would list it all.
  _Exit(!met);
}

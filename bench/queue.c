// Launches on davit's CPU device beside direct calls to an OpenCL CPU driver, in one run.
// `make bench-queue` builds and runs it. It fails if a ratio misses its target.
#ifdef LIB
#if LIB == 1
#include <davit/device.h>
DAVIT_KERNEL(empty, (uint32_t *, unused)) { (void)unused; }
DAVIT_KERNEL(compute, (uint32_t *, out)) {
  uint32_t x = davit_global_id(0) + 1;
  for (int i = 0; i < 2000; i++) x ^= x << 13, x ^= x >> 17, x ^= x << 5;
  out[davit_global_id(0)] = x;
}
DAVIT_KERNEL(scale, (float *, values)) { values[davit_global_id(0)] *= 0.5f; }
DAVIT_KERNEL(meet, (uint32_t *, unused)) {
  for (int i = 0; i < 10; i++) davit_barrier();
}
#else
#include <davit/rpc.h>
DAVIT_KERNEL(call_host, (uint32_t *, unused)) {
  for (int i = 0; i < 10000; i++) davit_rpc_call(1, i, 0, 0);
}
#endif
#else
#define _GNU_SOURCE
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl.h>
#include <davit/rpc_server.h>
#include <math.h>
#include <time.h>

#include "../tests/liboffload/common.h"

enum { ROUNDS = 9, LAUNCHES = 20000, GROUPS = 1024, GROUP_SIZE = 64, CALLS = 10000 };

static ol_queue_handle_t queue;
static ol_symbol_handle_t kernel;
static void *memory;
static cl_command_queue cl_queue;
static cl_kernel cl_empty;

static void launch(void) { OK(olLaunchKernel(queue, dev, kernel, &memory, 8, GRID(1, 1))); }
static void launch_grid(void) { OK(olLaunchKernel(queue, dev, kernel, &memory, 8, GRID(GROUPS, GROUP_SIZE))); }
static void finish(void) { OK(olSyncQueue(queue)); }
static void launch_and_wait(void) { launch(), finish(); }

static void cl_launch(void) {
  size_t one = 1;
  CHECK(!clEnqueueNDRangeKernel(cl_queue, cl_empty, 1, NULL, &one, &one, 0, NULL, NULL));
}
static void cl_finish(void) { CHECK(!clFinish(cl_queue)); }
static void cl_launch_and_wait(void) { cl_launch(), cl_finish(); }

static double now(void) {
  struct timespec t;
  clock_gettime(CLOCK_MONOTONIC, &t);
  return t.tv_sec * 1e6 + t.tv_nsec / 1e3;
}

static int ascending(const void *a, const void *b) {
  return (*(double *)a > *(double *)b) - (*(double *)a < *(double *)b);
}

// The median over several rounds of the microseconds for one step.
static double measure(void (*step)(void), int steps, void (*end)(void)) {
  double times[ROUNDS];
  for (int round = 0; round < ROUNDS; round++) {
    double began = now();
    for (int i = 0; i < steps; i++) step();
    end();
    times[round] = (now() - began) / steps;
  }
  qsort(times, ROUNDS, sizeof *times, ascending);
  return times[ROUNDS / 2];
}

static void start_opencl(void) {
  const char *source = "kernel void empty(global uint *unused) {}";
  cl_platform_id platform;
  cl_device_id device;
  char name[256];
  CHECK(!clGetPlatformIDs(1, &platform, NULL) && !clGetDeviceIDs(platform, CL_DEVICE_TYPE_CPU, 1, &device, NULL));
  CHECK(!clGetPlatformInfo(platform, CL_PLATFORM_NAME, sizeof name, name, NULL));
  printf("peer: %s\n", name);
  cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
  cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
  CHECK(!clBuildProgram(program, 1, &device, "", NULL, NULL));
  cl_mem buffer = clCreateBuffer(context, CL_MEM_READ_WRITE, 4, NULL, NULL);
  cl_queue = clCreateCommandQueueWithProperties(context, device, NULL, NULL);
  cl_empty = clCreateKernel(program, "empty", NULL);
  CHECK(!clSetKernelArg(cl_empty, 0, sizeof buffer, &buffer));
}

// Times the grid in a new process that has only the first `count` of this one's cores.
static double grid_time_on(int count) {
  cpu_set_t all, some;
  double time = 0;
  sched_getaffinity(0, sizeof all, &all);
  CPU_ZERO(&some);
  for (int core = 0; core < CPU_SETSIZE && CPU_COUNT(&some) < count; core++)
    if (CPU_ISSET(core, &all)) CPU_SET(core, &some);
  CHECK(CPU_COUNT(&some) == count && !sched_setaffinity(0, sizeof some, &some));
  FILE *child = popen("./queue grid", "r");
  CHECK(fscanf(child, "%lf", &time) == 1 && !pclose(child));
  sched_setaffinity(0, sizeof all, &all);
  return time;
}

static unsigned echo(void *port, unsigned lanes) {
  davit_request_receive(port);
  davit_request_send(port);
  return DAVIT_RPC_HANDLED;
}

static int report(const char *what, double ours, double baseline, double target) {
  int missed = baseline / ours < target;
  printf("%-32s %11.3f %11.3f %6.2fx %6.1fx%s\n", what, ours, baseline, baseline / ours, target, missed ? "  MISSED" : "");
  return missed;
}

int main(int argc, char **argv) {
  // Other load can only slow a grid down, so each side keeps the best of three turns.
  double one_core = INFINITY, two_cores = INFINITY;
  for (int turn = 0; turn < 3 && argc == 1; turn++) {
    one_core = fmin(one_core, grid_time_on(1));
    two_cores = fmin(two_cores, grid_time_on(2));
  }
  start();
  OK(olCreateQueue(dev, &queue));
  OK(olMemAlloc(dev, OL_ALLOC_TYPE_DEVICE, 4 * GROUPS * GROUP_SIZE, &memory));
  ol_program_handle_t program = load(dev, "kernels1.so");
  kernel = kernel_of(program, argc > 1 ? "compute" : "empty");
  if (argc > 1) return printf("%f\n", measure(launch_grid, 1, finish)) < 0;

  double waited = measure(launch_and_wait, LAUNCHES, finish), queued = measure(launch, LAUNCHES, finish);
  OK(olMemFill(queue, memory, 1, "", 4 * GROUPS * GROUP_SIZE));
  kernel = kernel_of(program, "scale");
  double item = measure(launch_grid, 200, finish) / (GROUPS * GROUP_SIZE);
  kernel = kernel_of(program, "meet");
  double barrier = measure(launch_grid, 5, finish) / (10 * GROUPS * GROUP_SIZE);
  ol_platform_handle_t platform;
  OK(olGetDeviceInfo(dev, OL_DEVICE_INFO_PLATFORM, sizeof platform, &platform));
  OK(olPlatformRegisterRPCCallback(platform, echo));
  kernel = kernel_of(load(dev, "kernels2.so"), "call_host");
  double round_trip = measure(launch, 1, finish) / CALLS;

  start_opencl();
  printf("%-32s %11s %11s %7s %7s\n", "microseconds", "davit", "baseline", "ratio", "target");
  int missed = report("empty launch and wait", waited, measure(cl_launch_and_wait, LAUNCHES, cl_finish), 10);
  missed |= report("queued launch", queued, measure(cl_launch, LAUNCHES, cl_finish), 5);
  missed |= report("grid on two cores, against one", two_cores, one_core, 1.8);
  printf("%-32s %11.3f\n", "RPC round trip", round_trip);
  printf("%-32s %11.4f\n%-32s %11.4f\n", "work-item that scales a float", item, "work-item at a barrier", barrier);
  return missed;
}
#endif

// A triad and a dot product as OpenMP regions, against the same in OpenCL C on the same driver.
// It fails if a ratio misses its target.
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl.h>
#include <math.h>
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>

enum { N = 1 << 24, ROUNDS = 21, GROUP = 256, GROUPS_PER_UNIT = 4 };

#define CHECK(holds) ((holds) ? (void)0 : (fprintf(stderr, "failed: %s\n", #holds), exit(2)))

static const char *SOURCE =
    "kernel void triad(global double *a, global const double *b, global const double *c) {"
    "  size_t i = get_global_id(0);"
    "  a[i] = b[i] + 0.5 * c[i];"
    "}"
    "kernel void dot_product(global double *sums, global const double *b, global const double *c, int n) {"
    "  local double parts[256];"
    "  size_t own = get_local_id(0);"
    "  double sum = 0;"
    "  for (size_t i = get_global_id(0); i < n; i += get_global_size(0)) sum += b[i] * c[i];"
    "  parts[own] = sum;"
    "  for (size_t half_way = get_local_size(0) / 2; half_way; half_way /= 2) {"
    "    barrier(CLK_LOCAL_MEM_FENCE);"
    "    if (own < half_way) parts[own] += parts[own + half_way];"
    "  }"
    "  if (own == 0) sums[get_group_id(0)] = parts[0];"
    "}";

static double *a, *b, *c;
static cl_command_queue queue;
static cl_kernel triad, dot;
static cl_mem buffers[3];
static size_t groups;

static void start_opencl(void) {
  cl_platform_id platform;
  cl_device_id device;
  cl_uint units;
  CHECK(!clGetPlatformIDs(1, &platform, NULL) && !clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL));
  CHECK(!clGetDeviceInfo(device, CL_DEVICE_MAX_COMPUTE_UNITS, sizeof units, &units, NULL));
  groups = units * GROUPS_PER_UNIT;
  cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
  queue = clCreateCommandQueueWithProperties(context, device, NULL, NULL);
  cl_program program = clCreateProgramWithSource(context, 1, &SOURCE, NULL, NULL);
  CHECK(!clBuildProgram(program, 1, &device, "", NULL, NULL));
  triad = clCreateKernel(program, "triad", NULL), dot = clCreateKernel(program, "dot_product", NULL);
  double *arrays[] = {a, b, c};
  for (int i = 0; i < 3; i++) {
    buffers[i] = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, N * sizeof *a, arrays[i], NULL);
    CHECK(!clSetKernelArg(triad, i, sizeof(cl_mem), &buffers[i]) && !clSetKernelArg(dot, i, sizeof(cl_mem), &buffers[i]));
  }
  CHECK(!clSetKernelArg(dot, 3, sizeof(int), &(int){N}));
}

static void opencl_triad(void) {
  CHECK(!clEnqueueNDRangeKernel(queue, triad, 1, NULL, &(size_t){N}, NULL, 0, NULL, NULL) && !clFinish(queue));
}

static void opencl_dot_on(size_t count) {
  double sum = 0;
  CHECK(!clEnqueueNDRangeKernel(queue, dot, 1, NULL, &(size_t){count * GROUP}, &(size_t){GROUP}, 0, NULL, NULL));
  CHECK(!clEnqueueReadBuffer(queue, buffers[0], CL_TRUE, 0, count * sizeof sum, a, 0, NULL, NULL));
  for (size_t i = 0; i < count; i++) sum += a[i];
  CHECK(sum == 2.0 * N);
}

// The usual grid for a GPU, and one that suits a CPU better. The faster counts.
static void opencl_dot(void) { opencl_dot_on(groups); }
static void opencl_dot_in_many_groups(void) { opencl_dot_on(N / GROUP / 8); }

static void openmp_triad(void) {
  double *to = a, *x = b, *y = c;
#pragma omp target teams distribute parallel for
  for (int i = 0; i < N; i++) to[i] = x[i] + 0.5 * y[i];
}

static void openmp_dot(void) {
  double sum = 0, *x = b, *y = c;
#pragma omp target teams distribute parallel for reduction(+ : sum)
  for (int i = 0; i < N; i++) sum += x[i] * y[i];
  CHECK(sum == 2.0 * N);
}

static int compare(const void *x, const void *y) { return (*(double *)x > *(double *)y) - (*(double *)x < *(double *)y); }

int main(void) {
  a = calloc(N, sizeof *a), b = malloc(N * sizeof *b), c = malloc(N * sizeof *c);
  for (int i = 0; i < N; i++) b[i] = 1, c[i] = 2;
  start_opencl();
  void (*steps[])(void) = {opencl_triad, openmp_triad, opencl_dot, opencl_dot_in_many_groups, openmp_dot};
  double times[5][ROUNDS], median[5];
#pragma omp target data map(from : a[0 : N]) map(to : b[0 : N], c[0 : N])
  for (int round = 0; round < ROUNDS; round++)
    for (int step = 0; step < 5; step++) {
      double start = omp_get_wtime();
      steps[step]();
      times[step][round] = 1e3 * (omp_get_wtime() - start);
    }
  CHECK(a[0] == 2 && a[N - 1] == 2);
  for (int step = 0; step < 5; step++) {
    qsort(times[step], ROUNDS, sizeof **times, compare);
    median[step] = times[step][ROUNDS / 2];
  }
  double best_dot = fmin(median[2], median[3]);
  printf("  triad: OpenCL C %.1f ms, OpenMP %.1f ms: %.2fx (at most 1.3x)\n", median[0], median[1], median[1] / median[0]);
  printf("  dot:   OpenCL C %.1f ms, OpenMP %.1f ms: %.2fx (at most 2x)\n", best_dot, median[4], median[4] / best_dot);
  return median[1] > 1.3 * median[0] || median[4] > 2 * best_dot;
}

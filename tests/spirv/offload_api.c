// Runs kernels.cl through nothing but LLVM's OffloadAPI.h.
#include <stdbool.h>

#include <OffloadAPI.h>
#include <stdio.h>
#include <stdlib.h>

#define OK(call)                                                                                   \
  for (ol_result_t result = call; result; exit(1)) fprintf(stderr, #call ": %s\n", result->Details)

static char image[1 << 16];
static size_t image_bytes;

static bool choose(ol_device_handle_t device, void *chosen) {
  bool accepts;
  OK(olIsValidBinary(device, image, image_bytes, &accepts));
  if (accepts) *(ol_device_handle_t *)chosen = device;
  return !accepts;
}

static ol_device_handle_t device;

// This runs after the driver's exit handlers.
__attribute__((destructor)) static void too_late(void) {
  void *memory;
  OK(olInit());
  OK(olIterateDevices(choose, &device));
  puts(olMemAlloc(device, OL_ALLOC_TYPE_DEVICE, 1 << 20, &memory)->Details);
  OK(olShutDown());
}

int main(void) {
  image_bytes = fread(image, 1, sizeof image, fopen("kernels.spv", "rb"));
  ol_program_handle_t program;
  ol_symbol_handle_t kernel;
  ol_queue_handle_t queue;
  struct { uint64_t *out; uint32_t index; uint64_t value; } arguments = {NULL, 1, 1ull << 40};
  ol_kernel_launch_size_args_t size = {1, {1, 1, 1}, {1, 1, 1}, 0};
  OK(olInit());
  OK(olIterateDevices(choose, &device));
  OK(olCreateProgram(device, image, image_bytes, &program));
  OK(olGetSymbol(program, "store", OL_SYMBOL_KIND_KERNEL, &kernel));
  OK(olCreateQueue(device, &queue));
  OK(olMemAlloc(device, OL_ALLOC_TYPE_MANAGED, 16, (void **)&arguments.out));
  OK(olLaunchKernel(queue, device, kernel, &arguments, sizeof arguments, &size));
  OK(olSyncQueue(queue));
  printf("%lu\n", arguments.out[1]);
  puts(olLaunchKernel(queue, device, kernel, &arguments, 20, &size)->Details);
  OK(olMemFree(arguments.out));
  OK(olDestroyQueue(queue));
  OK(olDestroyProgram(program));
  OK(olShutDown());
}

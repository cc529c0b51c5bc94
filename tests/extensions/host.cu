// host IMAGE: launches the kernel of kernels.c as CUDA source does, on LLVM's kinds of memory, and
// gives the driver work of its own through an interop object. Prints the object's properties.
// With a second argument, it launches only the kernels whose layout is hard to tell.
#include <dlfcn.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CHECK(c) \
  do { if (!(c)) { fprintf(stderr, "line %d: %s\n", __LINE__, #c); _Exit(1); } } while (0)

extern "C" {
__global__ void add(uint8_t small, uint32_t *values, uint32_t large) {}
__global__ void bytes(uint8_t first, uint8_t second) {}
__global__ void neighbours(const char *first, const char *second) {}

extern char __start_llvm_offload_entries[], __stop_llvm_offload_entries[];
void __tgt_register_lib(void *), *llvm_omp_target_lock_mem(void *, size_t, int);
void *llvm_omp_target_alloc_host(size_t, int), *llvm_omp_target_alloc_shared(size_t, int);
void llvm_omp_target_free_host(void *, int), llvm_omp_target_unlock_mem(void *, int);
void *llvm_omp_target_alloc_device(size_t, int), llvm_omp_target_free_device(void *, int);
int omp_target_memcpy(void *, void *, size_t, size_t, size_t, int, int), __tgt_print_device_info(int64_t);
void *__tgt_interop_get(void *, int, int64_t, int, void *, void *, void *);
int __tgt_interop_release(void *, void *, void *, void *);
intptr_t omp_get_interop_int(void *, int, int *);
void *omp_get_interop_ptr(void *, int, int *);
const char *omp_get_interop_str(void *, int, int *);
size_t omp_get_gprivate_limit(int, int);
}

static void register_image(const char *path) {
  static char bytes[1 << 20];
  FILE *file = fopen(path, "r");
  CHECK(file);
  char *first = __start_llvm_offload_entries, *last = __stop_llvm_offload_entries;
  static void *image[] = {bytes, bytes + fread(bytes, 1, sizeof bytes, file), first, last};
  static void *descriptor[] = {(void *)1, image, first, last};
  __tgt_register_lib(descriptor);
}

static int launches_another(uint32_t *values) {
  add<<<1, 1>>>(0, values, 100);
  return 2;
}

static void launch_on(uint32_t *values) {
  dim3 groups(2);
  groups.y = 2;
  CHECK(memset(values, 0, 64));
  add<<<groups, 3>>>(launches_another(values), values, 5);
  CHECK(values[0] == 107 && values[11] == 7 && values[12] == 0);
  llvm_omp_target_free_host(values, 0);
}

// Starts a copy to the device with the driver's own call.
static void copy_natively(void *object, int runtime, void *to, void *from, size_t bytes) {
  using Function = int (*)(...);
  auto find = [](const char *library, const char *name) {
    return (Function)dlsym(dlopen(library, RTLD_LAZY | RTLD_NOLOAD), name);
  };
  void *platform = omp_get_interop_ptr(object, -6, 0), *context = omp_get_interop_ptr(object, -8, 0);
  void *queue = omp_get_interop_ptr(object, -9, 0), *none = 0;
  CHECK(queue && queue == omp_get_interop_ptr(object, -9, 0));
  if (runtime == 2) {
    CHECK(!find("libcuda.so.1", "cuCtxSetCurrent")(context));
    CHECK(!find("libcuda.so.1", "cuMemcpyHtoDAsync_v2")(to, from, bytes, queue));
  } else if (runtime == 5) {
    CHECK(!find("libamdhip64.so", "hipSetDevice")(omp_get_interop_int(object, -7, 0)));
    CHECK(!find("libamdhip64.so", "hipMemcpyAsync")(to, from, bytes, /* hipMemcpyDefault */ 4, queue));
  } else if (runtime == 6) {
    CHECK(platform && context);
    CHECK(!find("libze_loader.so.1", "zeCommandListAppendMemoryCopy")(queue, to, from, bytes, none, 0, none));
  } else {
    auto extension = (Function(*)(void *, const char *))find("libOpenCL.so.1", "clGetExtensionFunctionAddressForPlatform");
    CHECK(!extension(platform, "clEnqueueMemcpyINTEL")(queue, 0, to, from, bytes, 0, none, none));
  }
}

int main(int, char **arguments) {
  register_image(arguments[1]);
  if (arguments[2]) {
    char text[] = "ab";
    neighbours<<<1, 1>>>(text, text + 1);
    bytes<<<1, 1>>>(3, 4);
    return 0;
  }
  launch_on((uint32_t *)llvm_omp_target_alloc_host(64, 0));
  launch_on((uint32_t *)llvm_omp_target_alloc_shared(64, 0));
  CHECK(__tgt_print_device_info(0));

  int context[3] = {}, preferences[2][4] = {{4}, {2}};
  void *object = __tgt_interop_get(0, 1, 0, 2, preferences, context, 0);
  int runtime = omp_get_interop_int(object, -1, 0);
  CHECK(object && !runtime == !omp_get_gprivate_limit(0, 0));
  if (!runtime) return 0;
  printf("runtime %d %s of %s\n", runtime, omp_get_interop_str(object, -2, 0), omp_get_interop_str(object, -4, 0));
  static char sent[4096] = "from the driver", received[4096];
  void *memory = llvm_omp_target_alloc_device(sizeof sent, 0);
  bool can_lock = runtime == 2 || runtime == 5;
  CHECK(!can_lock || llvm_omp_target_lock_mem(sent, sizeof sent, 0));
  copy_natively(object, runtime, memory, sent, sizeof sent);
  CHECK(!__tgt_interop_release(0, object, context, 0));
  CHECK(!omp_target_memcpy(received, memory, sizeof sent, 0, 0, -1, 0) && !strcmp(received, sent));
  if (can_lock) llvm_omp_target_unlock_mem(sent, 0);
  llvm_omp_target_free_device(memory, 0);
}

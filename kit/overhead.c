// overhead IMAGE: what small OpenMP regions cost, beside the same work in bare calls of CUDA or HIP.
#include "image.h"
#include <dlfcn.h>
#include <omp.h>
#include <string.h>

enum { WARM_UP = 20, ROUNDS = 1000 };

static void *driver;
static int is_hip;

// Both drivers' functions take only words here.
static int (*find(const char *cuda, const char *hip))() {
  void *function = dlsym(driver, is_hip ? hip : cuda);
  CHECK(function);
  return function;
}

#define TIME(result, ...)                                                                          \
  double result = 0;                                                                               \
  for (int round = -WARM_UP; round < ROUNDS; round++) {                                            \
    result = round == 0 ? omp_get_wtime() : result;                                                \
    __VA_ARGS__                                                                                    \
  }                                                                                                \
  result = (omp_get_wtime() - result) * 1e6 / ROUNDS;

static void show(const char *name, double bare, double region) {
  printf("%-24s bare %8.2f us   davit %8.2f us   %.2fx\n", name, bare, region, region / bare);
}

int main(int argc, char **argv) {
  CHECK(argc == 2 && read_image(argv[1]) && omp_get_num_devices() > 0);
  is_hip = strstr(argv[1], "gfx") != NULL;
  const char *names[] = {"libcuda.so.1", "libamdhip64.so", "libamdhip64.so.7", "libamdhip64.so.6", "libamdhip64.so.5"};
  // davit has opened it.
  for (int i = is_hip; i < 5 && !driver; i++) driver = dlopen(names[i], RTLD_NOW | RTLD_NOLOAD);
  CHECK(driver);
  void *context, *module, *add, *stream, *on_device;
  int *pinned, a = 0, b = 0, c = 0;
  if (!is_hip)
    CHECK(!find("cuDevicePrimaryCtxRetain", "")(&context, 0) && !find("cuCtxSetCurrent", "")(context));
  CHECK(!find("cuModuleLoadDataEx", "hipModuleLoadDataEx")(&module, image, 0, NULL, NULL));
  CHECK(!find("cuModuleGetFunction", "hipModuleGetFunction")(&add, module, "add"));
  CHECK(!find("cuStreamCreate", "hipStreamCreateWithFlags")(&stream, 1));
  CHECK(!find("cuMemAlloc_v2", "hipMalloc")(&on_device, 12L));
  CHECK(!find("cuMemHostAlloc", "hipHostMalloc")(&pinned, 12L, is_hip ? 0x40000003 : 3));
  memset(pinned, 0, 12);
  int (*launch)() = find("cuLaunchKernel", "hipModuleLaunchKernel"), (*copy)() = find("cuMemcpyAsync", "hipMemcpyAsync");
  int (*finish)() = find("cuStreamSynchronize", "hipStreamSynchronize");
#define LAUNCH CHECK(!launch(add, 1, 1, 1, 1, 1, 1, 0, stream, (void *[]){&on_device}, NULL));
#define COPY(to, from) CHECK(is_hip ? !copy(to, from, 12L, 4, stream) : !copy(to, from, 12L, stream));
#define FINISH CHECK(!finish(stream));

  TIME(bare_mapped, COPY(on_device, pinned) LAUNCH COPY(pinned, on_device) FINISH)
  TIME(mapped, _Pragma("omp target map(a, b, c)") { a += 1, b += 2, c += 3; })
  CHECK(c == 3 * (WARM_UP + ROUNDS) && pinned[2] == c);
  show("three scalars", bare_mapped, mapped);

#pragma omp target data map(a, b, c)
  {
    TIME(bare_present, LAUNCH FINISH)
    TIME(present, _Pragma("omp target map(a, b, c)") { a += 1, b += 2, c += 3; })
    show("already present", bare_present, present);
    TIME(bare_update, COPY(pinned, on_device) FINISH)
    TIME(update, _Pragma("omp target update from(c)"))
    show("a small update", bare_update, update);
  }
  CHECK(c == 6 * (WARM_UP + ROUNDS) && pinned[2] == c);
}

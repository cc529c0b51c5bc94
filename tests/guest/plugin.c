// A program that does not offload opens a plugin that does, then lists the runtimes that it has.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <link.h>
#include <stdio.h>
#include <string.h>

#ifdef LIB
#include <omp.h>

#pragma omp begin declare target
__attribute__((noinline)) int on_device(int x) { return x + !omp_is_initial_device(); }
#pragma omp end declare target

void offload(void) {
  int x = 41;
#pragma omp target map(x)
  x = on_device(x);
  printf("%d on one of %d devices\n", x, omp_get_num_devices());
}
#else
static int print_runtime(struct dl_phdr_info *object, size_t bytes, void *unused) {
  const char *name = object->dlpi_name;
  if (strstr(name, "libomptarget") || strstr(name, "libLLVM")) puts(name);
  return 0;
}

int main(void) {
#ifdef _OPENMP
#pragma omp parallel
  fflush(stdout);
#endif
  void *plugin = dlopen("./plugin.so", RTLD_NOW | RTLD_LOCAL);
  if (!plugin) return puts(dlerror());
  ((void (*)(void))dlsym(plugin, "offload"))();
  return dl_iterate_phdr(print_runtime, NULL);
}
#endif

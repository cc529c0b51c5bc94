// Built with LIB as a plugin for GPUs, and without as a program that has no device code.
#include "../check.h"
#ifdef LIB
int run_region(void) {
  int is_on_host = 1;
#pragma omp target map(from : is_on_host)
  is_on_host = omp_is_initial_device();
  return is_on_host;
}
#else
#include <dlfcn.h>
int main(void) {
  int early = omp_get_num_devices();
  omp_target_free(omp_target_alloc(8, early), early);
  void *plugin = dlopen("./libcounts_devices_before_opening_plugin.so", RTLD_NOW);
  CHECK(plugin && !((int (*)(void))dlsym(plugin, "run_region"))());
  printf("%d, then %d\n", early, omp_get_num_devices());
}
#endif

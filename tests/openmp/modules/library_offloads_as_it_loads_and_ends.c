// A library's constructor may run a parallel region on a device, and its destructor still finds the
// device's variables, in dlclose and at exit.
#include "../../check.h"
#ifdef LIB
int state;
#pragma omp declare target enter(state)
__attribute__((constructor)) static void first(void) {
#pragma omp target parallel num_threads(2)
#pragma omp atomic
  state += 21;
}
__attribute__((destructor)) static void last(void) {
  int seen = 0;
#pragma omp target map(from : seen)
  seen = state;
  CHECK(seen == 42);
  if (getenv("IS_EXITING")) _Exit(0);
}
#else
#include <dlfcn.h>
int main(void) {
  const char *path = "./liblibrary_offloads_as_it_loads_and_ends.so";
  void *lib = dlopen(path, RTLD_NOW);
  CHECK(lib && dlclose(lib) == 0 && dlopen(path, RTLD_NOW));
  setenv("IS_EXITING", "1", 1);
  return 1; // the destructor gives the verdict
}
#endif

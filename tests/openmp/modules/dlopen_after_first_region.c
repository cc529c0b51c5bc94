// A library loaded after the device is in use gets its regions and declare target variables.
#include "../../check.h"
#ifdef LIB
int counter = 40;
#pragma omp declare target enter(counter)
int bump(void) {
#pragma omp target
  counter++;
  CHECK(counter == 40);
#pragma omp target update from(counter)
  return counter;
}
#else
#include <dlfcn.h>
int main(void) {
  int x = 0;
#pragma omp target map(tofrom : x)
  x++;
  void *lib = dlopen("./libdlopen_after_first_region.so", RTLD_NOW);
  CHECK(lib && ((int (*)(void))dlsym(lib, "bump"))() == 41);
}
#endif

// A reloaded library starts again with initial declare target values, and the program's regions go on working.
#include "../../check.h"
#ifdef LIB
int counter = 40;
#pragma omp declare target enter(counter)
int bump(void) {
#pragma omp target
  counter++;
#pragma omp target update from(counter)
  return counter;
}
#else
#include <dlfcn.h>
int main(void) {
  for (int i = 0, x = 0; i < 5; i++) {
    void *lib = dlopen("./libdlclose_then_reload.so", RTLD_NOW);
    CHECK(lib && ((int (*)(void))dlsym(lib, "bump"))() == 41);
    dlclose(lib);
#pragma omp target map(tofrom : x)
    x++;
    CHECK(x == i + 1);
  }
}
#endif

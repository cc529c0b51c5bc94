// When the library whose copy of a variable is mapped is closed, the others still share it.
// Needs -rdynamic, to be one variable on the host.
#include "../../check.h"
__attribute__((weak)) long counter;
#ifdef LIB
#pragma omp declare target enter(counter)
void bump(void) {
#pragma omp target update to(counter)
#pragma omp target
  counter++;
#pragma omp target update from(counter)
}
#else
#include <dlfcn.h>
static void bump_in(void *library) { ((void (*)(void))dlsym(library, "bump"))(); }

int main(void) {
  CHECK(!system("cp -f libweak_variable_outlives_first_library.so second.so"));
  void *first = dlopen("./libweak_variable_outlives_first_library.so", RTLD_NOW);
  void *second = dlopen("./second.so", RTLD_NOW);
  CHECK(first && second);
  bump_in(first), bump_in(second);
  CHECK(counter == 2 && !dlclose(first));
  counter = 10;
  bump_in(second);
  CHECK(counter == 11);
}
#endif

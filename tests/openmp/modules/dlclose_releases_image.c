// Not in the spec: unloading a library releases its device image: 40 load, run, unload rounds do not grow the process.
#include "../../check.h"
#ifdef LIB
int run(void) {
  int got;
#pragma omp target map(from : got)
  { static const volatile char image_ballast[1 << 19] = {1}; got = image_ballast[0]; }
  return got == 1;
}
#else
#include <dlfcn.h>
int main(void) {
  long before = 0;
  for (int i = 0, x = 0; i < 44; i++) {
#pragma omp target map(tofrom : x)
    x++;
    if (i == 4) before = rss_kib();
    void *lib = dlopen("./libdlclose_releases_image.so", RTLD_NOW);
    CHECK(lib && ((int (*)(void))dlsym(lib, "run"))());
    dlclose(lib);
  }
  long grown = rss_kib() - before;
  printf("grew %ld KiB\n", grown), fflush(stdout);
  CHECK(grown < 8192);
}
#endif

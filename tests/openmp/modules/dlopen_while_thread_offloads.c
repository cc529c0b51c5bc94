// Loading and unloading a library does not disturb regions that another thread is running.
#include "../../check.h"
#ifdef LIB
int run(int x) {
#pragma omp target map(tofrom : x)
  x *= 2;
  return x;
}
#else
#include <dlfcn.h>
#include <pthread.h>
static _Atomic int stop, rounds;
static void *work(void *unused) {
  for (int x = 0; !stop;) {
#pragma omp target map(tofrom : x)
    x++;
    CHECK(x == ++rounds);
  }
  return 0;
}
int main(void) {
  pthread_t t;
  pthread_create(&t, 0, work, 0);
  while (!rounds) {}
  for (int i = 0; i < 300; i++) {
    void *lib = dlopen("./libdlopen_while_thread_offloads.so", RTLD_NOW);
    CHECK(lib && ((int (*)(int))dlsym(lib, "run"))(i) == 2 * i);
    dlclose(lib);
  }
  stop = 1;
  pthread_join(t, 0);
}
#endif

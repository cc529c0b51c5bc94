// The process may end while other threads are in the regions of the program and of a library.
#include "../../check.h"
#ifdef LIB
int total;
#pragma omp declare target enter(total)
int step(int x) {
#pragma omp target map(tofrom : x)
  x++, total++;
  return x;
}
#else
#include <dlfcn.h>
#include <pthread.h>
#include <unistd.h>
static _Atomic int rounds;
static void *work(void *step) {
  for (int x = 0, y = 0;; rounds++) {
#pragma omp target map(tofrom : x)
    x++;
    CHECK(x == (y = ((int (*)(int))step)(y)));
  }
}
__attribute__((destructor)) static void linger(void) { usleep(20000); }
int main(void) {
  pthread_t t;
  void *lib = dlopen("./libexit_while_threads_offload.so", RTLD_NOW);
  CHECK(lib);
  for (int i = 0; i < 3; i++) pthread_create(&t, 0, work, dlsym(lib, "step"));
  while (rounds < 1000) usleep(100);
}
#endif

// A library that comes to share an ordinary variable, as a common block is, waits for a region that is
// already using it. Needs -rdynamic, to be one variable on the host.
#include "../check.h"
#include <dlfcn.h>
#include <poll.h>
#include <pthread.h>
#pragma omp begin declare target
int level = 1;
#pragma omp end declare target

#if PART == 1
int read_level(void) {
  int seen;
#pragma omp target map(from : seen)
  seen = level;
  return seen;
}
#else
enum { IDLE, RUNNING, OPENED };
static _Atomic int stage;

static void *write_level(void *unused) {
  // A CPU device can reach the host's memory.
  _Atomic int *shared = &stage;
#pragma omp target is_device_ptr(shared)
  {
    *shared = RUNNING;
    while (*shared != OPENED) poll(0, 0, 1);
    // Long enough for the library's region to overtake this one, if it could.
    poll(0, 0, 500);
    level = 7;
  }
  return unused;
}

int main(void) {
  pthread_t writer;
  pthread_create(&writer, 0, write_level, 0);
  while (stage != RUNNING) poll(0, 0, 1);
  int (*read_level)(void) = dlsym(dlopen("lib1.so", RTLD_NOW), "read_level");
  stage = OPENED;
  CHECK(read_level() == 7);
  pthread_join(writer, 0);
}
#endif

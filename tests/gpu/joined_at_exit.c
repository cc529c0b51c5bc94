// A destructor function, which runs after the driver has ended, joins a thread that never stops offloading.
#include "../check.h"
#include <pthread.h>
#include <sched.h>

static pthread_t worker;
static _Atomic int rounds;

static void *offload(void *unused) {
  for (;; rounds++) {
    int value = 0;
#pragma omp target map(tofrom : value)
    value = 1;
    CHECK(value == 1);
  }
  return unused;
}

__attribute__((destructor)) static void join(void) {
  pthread_join(worker, 0);
  puts("joined");
}

int main(void) {
  pthread_create(&worker, 0, offload, 0);
  while (rounds == 0) sched_yield();
  return 3;
}

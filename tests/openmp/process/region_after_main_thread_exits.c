// Not in the spec: a thread can offload after the main thread has left through pthread_exit.
#include "../../check.h"
#include <pthread.h>
#include <sched.h>
#include <unistd.h>
static void *work(void *unused) {
  // What /proc says of the process is the main thread's, and goes with it.
  while (access("/proc/self/exe", F_OK) == 0 || access("/proc/self/fd/2", F_OK) == 0) sched_yield();
  int on_host = 1;
#pragma omp target map(from : on_host)
  on_host = omp_is_initial_device();
  CHECK(!on_host);
  exit(0);
}
int main(void) {
  pthread_t thread;
  CHECK(pthread_create(&thread, NULL, work, NULL) == 0);
  pthread_exit(NULL);
}

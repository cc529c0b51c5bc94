// The pool takes no signal, stops spinning, starts again in a forked child, and ends with the last thread.
#include "../../check.h"
#include <pthread.h>
#include <signal.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

// Neither thread ends before the other has begun.
static void *offload(void *unused) {
  int arrived = 0;
#pragma omp target parallel num_threads(2) map(arrived)
  {
    __atomic_fetch_add(&arrived, 1, __ATOMIC_RELAXED);
    while (__atomic_load_n(&arrived, __ATOMIC_RELAXED) < 2) {}
  }
  CHECK(arrived == 2);
  return unused;
}

static void in_child(void (*body)(void)) {
  int status = -1;
  if (!fork()) body();
  CHECK(wait(&status) > 0 && status == 0);
}

static void end_by_pthread_exit(void) {
  pthread_t thread;
  offload(NULL);
  pthread_create(&thread, NULL, offload, NULL);
  pthread_exit(NULL);
}

int main(void) {
  offload(NULL);
  in_child(end_by_pthread_exit);

  // A worker that took this signal would die of it.
  sigset_t set;
  int taken;
  sigemptyset(&set), sigaddset(&set, SIGUSR1);
  pthread_sigmask(SIG_BLOCK, &set, NULL);
  kill(getpid(), SIGUSR1);
  CHECK(!sigwait(&set, &taken) && taken == SIGUSR1);

  // Sooner or later, a whole nap passes in which the process uses next to no time.
  for (clock_t before = 0, after = CLOCKS_PER_SEC; after - before > CLOCKS_PER_SEC / 1000; after = clock())
    before = clock(), usleep(20000);
}

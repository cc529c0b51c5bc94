// A child forked while other threads offload has the parent's mappings, and can offload, large copies too.
#include "../../check.h"
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>
enum { N = 1 << 20 };
static _Atomic int stop;
static int kept = 7, large[N];
static void *work(void *unused) {
  for (int x[2000] = {0}; !stop;) {
#pragma omp target map(tofrom : x) map(to : kept)
    x[0] += kept;
  }
  return 0;
}
static void round_trip(void) {
  int before = large[N - 1];
#pragma omp target map(tofrom : large) map(to : kept)
  large[N - 1] += kept;
  CHECK(large[N - 1] == before + 7);
}
int main(void) {
  pthread_t t;
#pragma omp target enter data map(to : kept)
  kept = 0;
  round_trip();
  pthread_create(&t, 0, work, 0);
  for (int i = 0, status; i < 20; i++) {
    if (fork() == 0) round_trip(), _Exit(0);
    CHECK(wait(&status) > 0 && status == 0);
  }
  stop = 1;
  pthread_join(t, 0);
}

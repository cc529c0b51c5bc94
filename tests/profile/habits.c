// `habits NAME` runs one way of moving data: some wasteful, some that only look so.
#include <omp.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <stdio.h>
#include <unistd.h>

enum { N = 1 << 16, ROUNDS = 20 };
static double a[N], b[N];

static void resent(void) {
#pragma omp target data map(to : a) map(from : b)
  for (int r = 0; r < ROUNDS; r++) {
#pragma omp target update to(a) // resent
#pragma omp target
    b[r] = a[r];
  }
}

static void unchanged(void) {
#pragma omp target map(tofrom : a) map(from : b) // unchanged
  for (int i = 0; i < N; i++) b[i] = a[i] + 1;
}

static void scratch(void) {
  for (int r = 0; r < 5000; r++) {
#pragma omp target map(alloc : a) // scratch
    a[r] = r;
  }
}

static void pieces(void) {
#pragma omp target data map(alloc : a)
  for (int i = 0; i < 5000; i++) {
#pragma omp target update to(a[i:1]) // pieces
  }
}

static void routines(void) {
  int device = omp_get_default_device(), host = omp_get_initial_device();
  for (int r = 0; r < ROUNDS; r++) {
    void *copy = omp_target_alloc(sizeof a, device);
    omp_target_memcpy(copy, a, sizeof a, 0, 0, device, host);
    omp_target_free(copy, device);
  }
}

// Every copy here is needed, though the same bytes are sent each time.
static void resets(void) {
#pragma omp target data map(alloc : a)
  for (int r = 0; r < ROUNDS; r++) {
#pragma omp target update to(a)
#pragma omp target map(to : b)
    a[r] += 1, b[r] += 1;
  }
}

// Both sides change one element between copies.
static void exchanges(void) {
#pragma omp target data map(alloc : a)
  for (int r = 0; r < ROUNDS; r++) {
    a[N - 1 - r] += 1;
#pragma omp target update to(a)
#pragma omp target
    a[N / 2 + r] += 1;
#pragma omp target update from(a)
  }
}

// Small regions take a shorter way through the runtime.
static void small(void) {
  double table[64] = {1}, work[64] = {1};
  for (int r = 0; r < 5000; r++) {
#pragma omp target map(to : table, work)
    work[r % 64] += table[0];
  }
}

static void strided(void) {
#pragma omp target data map(alloc : a)
  {
#pragma omp target update to(a[0:100:2])
  }
}

static void regions(long count) {
  long x = 0;
  for (long i = 0; i < count; i++) {
#pragma omp target map(x)
    x++;
  }
  if (x != count) abort();
}

static void threads(void) {
#pragma omp parallel num_threads(3)
  regions(100);
}

static void forks(void) {
  regions(5);
  if (!fork()) regions(7), exit(0);
  wait(NULL);
}

static void killed(void) { regions(5), raise(SIGKILL); }

// Prints by how many KiB the peak memory grows after the first million.
static void endless(void) {
  struct rusage early, late;
  regions(1000000), getrusage(RUSAGE_SELF, &early);
  regions(9000000), getrusage(RUSAGE_SELF, &late);
  printf("%ld\n", late.ru_maxrss - early.ru_maxrss);
}

static void travels(void) {
  for (int r = 0; r < ROUNDS; r++) {
#pragma omp target map(a) device(r % 2)
    a[0]++;
  }
}

static void hostile(void);

int main(int argc, char **argv) {
#define HABIT(name) \
  if (!strcmp(argv[1], #name)) return name(), 0;
  HABIT(resent) HABIT(unchanged) HABIT(scratch) HABIT(pieces) HABIT(routines) HABIT(resets)
  HABIT(exchanges) HABIT(strided) HABIT(threads) HABIT(forks) HABIT(killed) HABIT(endless)
  HABIT(small) HABIT(travels) HABIT(hostile)
  return 3;
}

#line 1 "</script><script>document.title='run'</script><img src=x>\"\\\033[2J&é.c"
static void hostile(void) {
  for (int r = 0; r < ROUNDS; r++) {
#pragma omp target map(to : a[0:N < 5 ? 1 : N])
    ;
  }
}

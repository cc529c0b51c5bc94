// Deferred regions that are ordered or apart, scratch arrays, and host data that is used anew.
#define FIXED
#define _GNU_SOURCE
#include "../../mistakes/mistake.h"

enum { N = 3000 };
static int a[N], b[N], table[N];

static void deferred(void) {
#pragma omp target enter data map(to : a) nowait depend(out : a)
#pragma omp target nowait depend(inout : a)
  for (int i = 0; i < N; i++) a[i] = table[i] + 1;
#pragma omp target nowait
  for (int i = 0; i < N / 2; i++) b[i] = table[i] + 2;
#pragma omp target nowait
  for (int i = N / 2; i < N; i++) b[i] = table[i] + 2;
#pragma omp target exit data map(from : a) nowait depend(inout : a)
  CHECK(table[0] == 0);
#pragma omp taskwait depend(in : a)
  CHECK(a[7] == 1);
#pragma omp taskwait
  CHECK(b[N - 1] == 2);
#pragma omp parallel num_threads(2)
#pragma omp masked
#pragma omp target nowait
  a[0] = 9;
  CHECK(a[0] == 9);
#pragma omp target nowait depend(out : a)
  a[0] = 10;
#pragma omp task depend(in : a)
  CHECK(a[0] == 10);
#pragma omp taskwait
}

static void pipeline(void) {
  omp_interop_t object = omp_interop_none;
#pragma omp target enter data map(to : b)
  for (int start = 0; start < N; start += N / 2) {
#pragma omp target nowait depend(out : b[start])
    for (int i = start; i < start + N / 2; i++) b[i] = 7;
#pragma omp target update from(b[start : N / 2]) nowait depend(in : b[start])
  }
#pragma omp interop init(targetsync : object) depend(inout : b[0], b[N / 2])
  CHECK(b[0] == 7 && b[N - 1] == 7);
#pragma omp interop destroy(object)
#pragma omp target exit data map(release : b)
}

// The C library grows it, with no call that the checker sees.
static void grown(void) {
  char *line = reallocarray(malloc(30000), 2, 30000);
#pragma omp target map(from : line[0 : 60000])
  memset(line, 1, 60000);
  free(line);
}

static void scratch(void) {
  struct { int key, spare[3]; unsigned low : 3, high : 5; } *from = malloc(N * sizeof *from), *to = malloc(N * sizeof *to);
  int *work = calloc(N, sizeof *work), sum = 0;
#pragma omp target data map(alloc : from[0 : N], to[0 : N]) map(to : work[0 : N])
  {
#pragma omp target teams distribute parallel for
    for (int i = 0; i < N; i++) from[i].key = work[i] = 1, from[i].low = 2;
#pragma omp target teams distribute parallel for reduction(+ : sum)
    for (int i = 0; i < N; i++) to[i] = from[i], sum += to[i].key, work[i]++;
    work[5] = 8;
    CHECK(((volatile int *)work)[5] == 8);
  }
  sscanf("41", "%d", &work[6]);
  CHECK(sum == N && work[6] == 41);
  free(from), free(to), free(work);
}

int main(void) { pipeline(), deferred(), grown(), scratch(); }

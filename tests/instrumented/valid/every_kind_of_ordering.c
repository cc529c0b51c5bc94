// Each of OpenMP's ways to order threads keeps their accesses from racing.
#define FIXED
#include "../../mistakes/mistake.h"

enum { N = 200 };

static int fibonacci(int n) {
  if (n < 2) return n;
  int a, b;
#pragma omp task shared(a) final(n < 5)
  a = fibonacci(n - 1);
#pragma omp task shared(b) if (n % 2)
  b = fibonacci(n - 2);
#pragma omp taskwait
  return a + b;
}

static void reductions(void) {
  long sum = 0, bins[4] = {0}, nested = 0;
  double most = 0;
#pragma omp target teams distribute parallel for reduction(+ : sum, bins) reduction(max : most)
  for (int i = 0; i < N; i++) sum += i, bins[i % 4]++, most = most > i ? most : i;
#pragma omp target teams distribute reduction(+ : nested)
  for (int t = 0; t < 10; t++) {
    int own[N];
#pragma omp parallel for
    for (int i = 0; i < N; i++) own[i] = 1;
#pragma omp parallel for reduction(+ : nested)
    for (int i = 0; i < N; i++) nested += own[N - 1 - i];
  }
  CHECK(sum == N * (N - 1) / 2 && bins[3] == N / 4 && most == N - 1 && nested == 10 * N);
}

static void exclusion(void) {
  int critical = 0, locked = 0, atomic = 0, order[N], next = 0, chain[N] = {0};
#pragma omp target map(critical, locked, atomic, next, chain) map(from : order)
  {
    omp_lock_t lock;
    omp_init_lock(&lock);
#pragma omp parallel for ordered schedule(dynamic, 3)
    for (int i = 0; i < N; i++) {
#pragma omp critical
      critical++;
      omp_set_lock(&lock), locked++, omp_unset_lock(&lock);
#pragma omp atomic
      atomic++;
#pragma omp ordered
      order[next++] = i;
    }
#pragma omp parallel for ordered(1)
    for (int i = 1; i < N; i++) {
#pragma omp ordered depend(sink : i - 1)
      chain[i] = chain[i - 1] + 1;
#pragma omp ordered depend(source)
    }
  }
  CHECK(critical + locked + atomic == 3 * N && order[N - 1] == N - 1 && chain[N - 1] == N - 1);
}

static void team_constructs(void) {
  int out[3][8];
#pragma omp target teams num_teams(3) map(from : out)
  {
    int shared, flag = 0, message;
#pragma omp parallel num_threads(8)
    {
      int me = omp_get_thread_num(), copy, seen = 0, *own = malloc(sizeof *own);
#pragma omp single copyprivate(copy)
      copy = 5;
#pragma omp masked
      shared = copy;
#pragma omp barrier
      *(volatile int *)own = shared + copy;
      if (me == 7) {
        message = 1;
#pragma omp flush
#pragma omp atomic write
        flag = 1;
      }
      while (!seen) {
#pragma omp atomic read acquire
        seen = flag;
      }
      out[omp_get_team_num()][me] = *own + message;
      free(own);
    }
  }
  CHECK(out[2][7] == 11);
}

static void tasks(void) {
  int number, x = 0, y = 0, z = 0, sum = 0, each[N];
#pragma omp target map(x, y, z, sum) map(from : number, each)
#pragma omp parallel num_threads(4)
#pragma omp single
  {
    number = fibonacci(10);
#pragma omp task depend(out : x)
    x = 1;
#pragma omp task depend(in : x) depend(mutexinoutset : y)
    y += x;
#pragma omp task depend(in : x) depend(mutexinoutset : y)
    y += x;
#pragma omp task depend(inout : x) depend(in : y)
    x += y;
#pragma omp taskwait depend(in : x)
    z = x;
#pragma omp taskloop reduction(+ : sum)
    for (int i = 0; i < N; i++) sum += each[i] = 1;
#pragma omp taskgroup
    {
#pragma omp task
#pragma omp task
      z++;
    }
    z += each[N - 1];
  }
  CHECK(number == 55 && z == 5 && sum == N);
}

int main(void) { reductions(), exclusion(), team_constructs(), tasks(); }

// Atomics of each size, from many teams at once, and on a variable that turns out to be private.
#include "../../check.h"

enum { N = 20000 };

int main(void) {
  struct { char bytes[4]; short halves[2]; int bits, next, flag; long most; float real; double wide; } s = {0};
  static char taken[N];
#pragma omp target teams distribute parallel for num_teams(20) thread_limit(64) map(s, taken)
  for (int i = 0; i < N; i++) {
    int ticket, flag;
#pragma omp atomic
    s.bytes[i % 4]++;
#pragma omp atomic
    s.halves[i % 2] -= 1;
#pragma omp atomic
    s.bits |= 1 << i % 31;
#pragma omp atomic seq_cst
    s.real += 1;
#pragma omp atomic
    s.wide = 2 + s.wide;
#pragma omp atomic compare
    s.most = s.most < i ? i : s.most;
#pragma omp atomic capture
    ticket = s.next++;
#pragma omp atomic write release
    s.flag = 1;
#pragma omp flush
#pragma omp atomic read acquire
    flag = s.flag;
    taken[ticket] += flag;
  }
  for (int i = 0; i < N; i++) CHECK(taken[i] == 1 && s.bytes[i % 4] == (char)(N / 4) && s.halves[i % 2] == -N / 2);
  CHECK(s.bits == INT32_MAX && s.real == N && s.wide == 2 * N && s.most == N - 1);

  int results[3] = {0}, expected = 0, product = 1;
#pragma omp target map(results, product)
  {
    int count = 0;
#pragma omp parallel for
    for (int i = 0; i < 10; i++) {
#pragma omp atomic
      count += i;
#pragma omp atomic
      product *= 2;
    }
    results[0] = count;
    results[1] = __atomic_compare_exchange_n(&results[2], &expected, 9, 0, __ATOMIC_SEQ_CST, __ATOMIC_RELAXED);
  }
  CHECK(results[0] == 45 && results[1] == 1 && results[2] == 9 && product == 1024);
}

// Atomics of each width, compare-and-swap loops, and a critical section that a warp's lanes contend for.
#include "../../check.h"

enum { N = 3000 };

int main(void) {
  unsigned char bytes[4] = {0};
  short halves = 0;
  int next = 0, high = 0;
  static int seen[N];
  unsigned long bits = 0;
  float f = 0;
  double d = 0;
#pragma omp target teams distribute parallel for num_teams(6) map(bytes, halves, next, high, seen, bits, f, d)
  for (int i = 0; i < N; i++) {
    int ticket;
#pragma omp atomic capture
    ticket = next++;
    seen[ticket] = 1;
#pragma omp atomic
    bytes[i % 4] += 1;
#pragma omp atomic
    halves -= 2;
#pragma omp atomic
    bits |= 1ul << (i % 64);
#pragma omp atomic
    f += 0.5f;
#pragma omp atomic
    d += i;
#pragma omp atomic compare
    if (high < i) { high = i; }
  }
  for (int i = 0; i < N; i++) CHECK(seen[i] == 1);
  for (int b = 0; b < 4; b++) CHECK(bytes[b] == (N / 4) % 256);
  CHECK(next == N && halves == -2 * N && bits == ~0ul && high == N - 1);
  CHECK(f == N / 2 && d == N * (N - 1) / 2);

#if __clang_major__ > 19 // LLVM 19's NVIDIA device runtime lacks the lock behind critical.
  int guarded = 0, threads = 0;
#pragma omp target parallel num_threads(96) map(guarded, threads)
  {
#pragma omp critical
    guarded += 3;
#pragma omp masked
    threads = omp_get_num_threads();
  }
  CHECK(guarded == 3 * threads);
#endif
}

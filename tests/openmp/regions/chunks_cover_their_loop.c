// Static chunks cover a loop exactly: chunks of one, which clang compiles apart, and chunks near a type's limit.
#include "../../check.h"
#include <limits.h>
enum { N = 1000 };
#define PRAGMA(text) _Pragma(#text)
#define COVERS(...)                                                                                      \
  {                                                                                                      \
    int ran[N] = {0}, last = -1;                                                                         \
    PRAGMA(omp target teams distribute parallel for map(ran, last) lastprivate(last) __VA_ARGS__)        \
    for (int i = 0; i < N; i++) ran[i]++, last = i;                                                      \
    for (int i = 0; i < N; i++) CHECK(ran[i] == 1);                                                      \
    CHECK(last == N - 1);                                                                                \
  }

// With -O1, each chunk becomes one addition.
#define COUNTS(type, count, ...)                                \
  {                                                             \
    type end = count, sum = 0;                                  \
    PRAGMA(omp target __VA_ARGS__ map(sum) reduction(+ : sum))  \
    for (type i = 0; i < end; i++) sum++;                       \
    CHECK(sum == end);                                          \
  }

int main(void) {
  COVERS(schedule(static, 1));
  COVERS(schedule(static, 1) num_teams(7) thread_limit(64));
  COVERS(schedule(static, 1) dist_schedule(static, 128));
  for (int threads = 1; threads <= 3; threads++) {
    COVERS(schedule(static, 1) num_threads(threads) num_teams(1));
    COVERS(schedule(simd : static, 1) num_threads(threads) num_teams(3));
    COVERS(schedule(static, threads) num_threads(threads) dist_schedule(static, 1));
    COUNTS(int, INT_MAX, parallel for num_threads(threads));
    COUNTS(int, INT_MAX, parallel for num_threads(threads) schedule(static, 1500000000));
    COUNTS(int, INT_MAX, parallel for num_threads(threads) schedule(dynamic, 1500000000));
    COUNTS(unsigned, UINT_MAX - 1, parallel for num_threads(threads) schedule(static, INT_MAX));
    COUNTS(long, LONG_MAX, parallel for num_threads(threads) schedule(static, LONG_MAX / 3 * 2));
    COUNTS(unsigned long, ULONG_MAX, parallel for num_threads(threads) schedule(guided, 1000));
    COUNTS(unsigned long, ULONG_MAX, teams distribute parallel for num_teams(threads));
    COUNTS(int, 1500000000, teams distribute parallel for num_teams(threads));
    COUNTS(int, INT_MAX, teams distribute parallel for num_teams(threads) dist_schedule(static, 1500000000));
  }
}

// Reductions within and across teams, with partial warps and more teams than the buffer has slots.
// Needs shuffles, barriers, fences, atomics and a launch environment that is fresh at each launch.
#include "../../check.h"

enum { N = 20000 };

int main(void) {
  static int a[N];
  long want = 0, want_bins[4] = {0};
  for (int i = 0; i < N; i++) a[i] = (i * 37) % 1001 - 500, want += a[i], want_bins[i % 4] += a[i];
  const int shapes[][2] = {{1, 1}, {3, 33}, {7, 100}, {40, 128}, {1100, 32}};
  for (int s = 0; s < 5; s++) {
    long sum = 0;
    double half = 0;
    int low = 9999, high = -9999;
#pragma omp target teams distribute parallel for num_teams(shapes[s][0]) thread_limit(shapes[s][1]) \
    map(to : a) reduction(+ : sum, half) reduction(min : low) reduction(max : high)
    for (int i = 0; i < N; i++) {
      sum += a[i], half += 0.5 * a[i];
      low = a[i] < low ? a[i] : low, high = a[i] > high ? a[i] : high;
    }
    CHECK(sum == want && half == 0.5 * want && low == -500 && high == 500);
  }
  long bins[4] = {0};
#pragma omp target teams distribute parallel for num_teams(5) map(to : a) reduction(+ : bins)
  for (int i = 0; i < N; i++) bins[i % 4] += a[i];
  for (int b = 0; b < 4; b++) CHECK(bins[b] == want_bins[b]);
}

// Reductions within and across teams, of any number of either.
#include "../../check.h"

typedef struct { double value; short at; char seen[3]; } Best;
#pragma omp declare reduction(best : Best : omp_out = omp_in.value > omp_out.value ? omp_in : omp_out)  \
    initializer(omp_priv = {-1})

static void with_shape(int n, int teams, int threads) {
  long sum = 5, bins[4] = {0};
  float most = -1;
  unsigned char parity = 0;
  Best best = {-1};
#pragma omp target teams distribute parallel for num_teams(teams) thread_limit(threads) map(best)  \
    reduction(+ : sum, bins) reduction(max : most) reduction(^ : parity) reduction(best : best)
  for (int i = 0; i < n; i++) {
    sum += i, bins[i % 4]++, parity ^= 1, most = i > most ? i : most;
    if (i == n / 3) best = (Best){7, i, {1, 2, 3}};
  }
  CHECK(sum == 5 + (long)n * (n - 1) / 2 && most == n - 1 && parity == n % 2);
  for (int bin = 0; bin < 4; bin++) CHECK(bins[bin] == (n + 3 - bin) / 4);
  CHECK(n == 0 || best.at == n / 3 && best.seen[2] == 3);

  int members = 0, size = 0, twice = 0;
#pragma omp target parallel num_threads(threads) reduction(+ : members) map(size, twice)
  {
    members++;
#pragma omp single
    size = omp_get_num_threads();
#pragma omp for reduction(+ : twice)
    for (int i = 0; i < n; i++) twice += 2;
  }
  CHECK(members == threads && size == threads && twice == 2 * n);

  // Too large for local memory to hold one for each thread.
  int counts[700] = {0};
#pragma omp target teams distribute parallel for num_teams(teams) thread_limit(threads) reduction(+ : counts)
  for (int i = 0; i < n; i++) counts[i % 700]++;
  for (int i = 0; i < 700; i++) CHECK(counts[i] == (n + 699 - i) / 700);

  int league = 0;
  double total = 0;
#pragma omp target teams num_teams(teams) reduction(+ : league)
  league++;
#pragma omp target teams distribute num_teams(teams) reduction(+ : total)
  for (int row = 0; row < n; row++) {
    double part = 0;
#pragma omp parallel for reduction(+ : part)
    for (int column = 0; column < 3; column++) part += column;
    total += part;
  }
  CHECK(league == teams && total == 3 * n);
}

int main(void) {
  for (int *n = (int[]){0, 1, 9999, -1}; *n >= 0; n++)
    with_shape(*n, 1, 1), with_shape(*n, 3, 37), with_shape(*n, 50, 256), with_shape(*n, 1500, 2);
  // Often enough for teams to overlap, which must not share their local memory.
  for (int round = 0; round < 200; round++) with_shape(640, 40, 16);
}

// A grid that is sized for a GPU runs each iteration once, in code that cannot ask which team it is in.
#include "../../check.h"
enum { MOST = 300007 };
static char runs[MOST];

int main(void) {
  for (int n = MOST - 7; n <= MOST; n += 7)
    for (int teams = 1025; teams < 10000; teams = teams * 3 - 1) {
      int last = -1;
      long sum = 0;
      memset(runs, 0, sizeof runs);
#pragma omp target teams distribute parallel for num_teams(teams) thread_limit(256) reduction(+ : sum) lastprivate(last) map(last)
      for (int i = 0; i < n; i++) runs[i]++, sum += i, last = i;
#pragma omp target teams distribute num_teams(teams)
      for (unsigned long i = n; i > 0; i--) runs[i - 1]++;
      CHECK(sum == (long)n * (n - 1) / 2 && last == n - 1);
      for (int i = 0; i < MOST; i++) CHECK(runs[i] == (i < n ? 2 : 0));
    }

  // A team for each iteration gives each iteration a copy of its own.
  int fresh = 0, used = 0;
#pragma omp target teams distribute num_teams(5000) firstprivate(used) reduction(+ : fresh)
  for (int i = 0; i < 5000; i++) fresh += !used++;
  CHECK(fresh == 5000);
}

// A thread's stack takes memory only for the pages that it touches, and later teams reuse it.
#include "../../check.h"
#include <sys/resource.h>
enum { TEAMS = 64, THREADS = 256, LIMIT_KIB = 100 << 10 };

int main(void) {
  int met = 0;
#pragma omp target teams num_teams(TEAMS) thread_limit(THREADS) reduction(+ : met)
#pragma omp parallel reduction(+ : met)
  {
#pragma omp barrier
    met++;
#pragma omp barrier
  }
  struct rusage usage;
  CHECK(met == TEAMS * THREADS && !getrusage(RUSAGE_SELF, &usage) && usage.ru_maxrss < LIMIT_KIB);
}

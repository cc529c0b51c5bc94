// Locks and critical sections exclude across threads and teams, also when the host initialized the lock.
#include "../../check.h"
enum { TEAMS = 3, THREADS = 20, ROUNDS = 200 };
int main(void) {
  long by_critical = 0, by_lock = 0, by_nested = 0;
  omp_lock_t lock;
  omp_nest_lock_t nested;
  memset(&lock, 0x5a, sizeof lock); // libomp sets only half of it.
  omp_init_lock(&lock);
#pragma omp target data map(to : lock) map(alloc : nested)
  {
#pragma omp target
    omp_init_nest_lock(&nested);
#pragma omp target teams num_teams(TEAMS) map(by_critical, by_lock, by_nested)
#pragma omp parallel num_threads(THREADS)
    for (int round = 0; round < ROUNDS; round++) {
#pragma omp critical
      {
        long before = by_critical;
#pragma omp flush
        by_critical = before + 1;
      }
      if (round % 2) omp_set_lock(&lock);
      else while (!omp_test_lock(&lock)) {}
      by_lock++;
      omp_unset_lock(&lock);
      omp_set_nest_lock(&nested);
      int by_other_task = 0;
#pragma omp task if (0) shared(by_other_task)
      by_other_task = omp_test_nest_lock(&nested);
      by_nested += omp_test_nest_lock(&nested) == 2 && !by_other_task;
      omp_unset_nest_lock(&nested), omp_unset_nest_lock(&nested);
    }
  }
  CHECK(by_critical == TEAMS * THREADS * ROUNDS && by_lock == by_critical && by_nested == by_critical);
}

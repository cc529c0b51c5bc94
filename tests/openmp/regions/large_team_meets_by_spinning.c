// A team of a GPU's size meets through a relaxed atomic alone. The timer starts its threads, since the image never
// asks for the team's size, and they still get the launching thread's rounding mode.
#include "../../check.h"
enum { THREADS = 256, ROUND_UP = 0x4000 };

int main(void) {
  int arrived = 0, rounding_up = 0;
  __builtin_ia32_ldmxcsr(__builtin_ia32_stmxcsr() | ROUND_UP);
#pragma omp target teams num_teams(1) thread_limit(THREADS) map(arrived, rounding_up)
#pragma omp parallel
  {
    __atomic_fetch_add(&rounding_up, (__builtin_ia32_stmxcsr() & ROUND_UP) != 0, __ATOMIC_RELAXED);
    __atomic_fetch_add(&arrived, 1, __ATOMIC_RELAXED);
    while (__atomic_load_n(&arrived, __ATOMIC_RELAXED) < THREADS) {}
  }
  CHECK(arrived == THREADS && rounding_up == THREADS);
}

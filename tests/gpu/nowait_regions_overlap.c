// More regions than libomp has helper threads each wait, on the device, until all have begun.
#include "../check.h"

enum { REGIONS = 12 };

int main(void) {
  int begun = 0, seen[REGIONS] = {0}, total = 0;
#pragma omp target data map(tofrom : begun)
  {
    for (int i = 0; i < REGIONS; i++) {
#pragma omp target nowait map(from : seen[i : 1]) map(alloc : begun) depend(out : seen[i])
      {
        __atomic_fetch_add(&begun, 1, __ATOMIC_SEQ_CST);
        while ((seen[i] = __atomic_load_n(&begun, __ATOMIC_SEQ_CST)) < REGIONS)
          ;
      }
    }
    // A dependent task starts only when the region's results are back.
#pragma omp task depend(in : seen[0], seen[REGIONS - 1]) shared(seen, total)
    total = seen[0] + seen[REGIONS - 1];
#pragma omp taskwait
  }
  CHECK(begun == REGIONS && total == 2 * REGIONS);
  for (int i = 0; i < REGIONS; i++)
    CHECK(seen[i] == REGIONS);
}

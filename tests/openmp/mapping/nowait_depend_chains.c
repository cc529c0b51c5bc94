// depend orders deferred target tasks, data directives included, and taskwait waits for them all.
#include "../../check.h"
int main(void) {
  static long cell[8][8];
  for (int c = 0; c < 8; c++) {
    long *p = cell[c];
#pragma omp target enter data map(to : p[0 : 8]) nowait depend(out : p[0])
    for (int i = 0; i < 20; i++) {
#pragma omp target map(alloc : p[0 : 8]) nowait depend(inout : p[0])
      p[0] = 2 * p[0] + (i & 1);
    }
#pragma omp target exit data map(from : p[0 : 8]) nowait depend(inout : p[0])
  }
#pragma omp taskwait
  for (int c = 0; c < 8; c++) CHECK(cell[c][0] == 0x55555);
}

// From LLVM 23 on, a region says what is to happen if it asks for more shared memory than there is.
#include "../check.h"

int main(void) {
  int runs = 0;
#pragma omp target teams num_teams(3) dyn_groupprivate(fallback(default_mem) : 1 << 20) map(tofrom : runs)
  runs = 1;
#pragma omp target teams num_teams(4) dyn_groupprivate(fallback(null) : 1 << 20) map(tofrom : runs)
  runs = 2;
  CHECK(runs == 2);
#pragma omp target teams num_teams(5) dyn_groupprivate(fallback(abort) : 1 << 20) map(tofrom : runs)
  runs = 3;
}

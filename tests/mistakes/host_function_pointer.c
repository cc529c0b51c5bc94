// error host-function-pointer apply
#include "mistake.h"

static int triple(int x) { return 3 * x; }
int (*volatile chosen)(int) = triple;

int main(void) {
  int (*apply)(int) = chosen, value = 5;
#ifdef FIXED
#pragma omp target map(from : apply)
  apply = triple;
#endif
#pragma omp target map(value) firstprivate(apply)
  value = apply(value); // AT
  CHECK(value == 15);
}

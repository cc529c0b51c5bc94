// Querying omp_interop_none returns zero and sets omp_irc_empty.
#include "../../check.h"
int main(void) {
  int x = 0, rc = 99;
#pragma omp target map(tofrom : x)
  x++;
  CHECK(omp_get_interop_int(omp_interop_none, omp_ipr_device_num, &rc) == 0 && rc == omp_irc_empty);
}

// interop init gives a usable object or omp_interop_none; destroy leaves omp_interop_none.
#include "../../check.h"
int main(void) {
  omp_interop_t obj = omp_interop_none;
#pragma omp interop init(targetsync : obj) device(0)
  if (obj != omp_interop_none) {
    int rc = -99;
    CHECK(omp_get_interop_int(obj, omp_ipr_device_num, &rc) == 0 && rc == omp_irc_success);
#pragma omp interop use(obj)
  }
#pragma omp interop destroy(obj)
  CHECK(obj == omp_interop_none);
}

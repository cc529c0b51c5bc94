// Every form of interop waits for its dependences, whether or not there is an object.
#include "../../check.h"
#include <unistd.h>
int main(void) {
  for (int device = 0; device <= omp_get_num_devices(); device += omp_get_num_devices()) {
    omp_interop_t object = omp_interop_none;
    int x = 0;
#define SLOWLY_INCREMENT _Pragma("omp target nowait depend(inout : x) map(x)") { usleep(20000); x++; }
    SLOWLY_INCREMENT
#pragma omp interop init(targetsync : object) device(device) depend(inout : x)
    CHECK(x == 1 && (object == omp_interop_none) == (device == omp_get_initial_device()));
    SLOWLY_INCREMENT
#pragma omp interop use(object) depend(in : x)
    CHECK(x == 2);
    SLOWLY_INCREMENT
#pragma omp interop destroy(object) depend(out : x)
    CHECK(x == 3 && object == omp_interop_none);
  }
}

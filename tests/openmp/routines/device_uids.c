// Each device and the host have a UID that leads back to them.
// Compilers: 22 or later. Earlier ones have no such routines to link with.
#include "../../check.h"
int main(void) {
  for (int device = 0; device <= omp_get_num_devices(); device++) {
    char copy[256];
    CHECK(omp_get_device_from_uid(strcpy(copy, omp_get_uid_from_device(device))) == device);
  }
  CHECK(omp_get_device_from_uid(omp_get_uid_from_device(-1)) == omp_get_initial_device());
  CHECK(omp_get_device_from_uid("no such device") == -2 && omp_get_device_from_uid(NULL) == -2);
}

// error bad-copy -
#include "mistake.h"

int main(void) {
  int from = 1, to = 0, host = omp_get_initial_device();
  omp_target_memcpy(&to, &from, sizeof to, 0, 0, PICK(0, host), host); // AT
  CHECK(to == 1);
}

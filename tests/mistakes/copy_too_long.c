// error out-of-bounds buffer
#include "mistake.h"

int main(void) {
  int values[9] = {0};
  int *buffer = (int *)omp_target_alloc(PICK(8, 9) * sizeof(int), 0);
  int failed = omp_target_memcpy(buffer, values, sizeof values, 0, 0, 0, omp_get_initial_device()); // AT
  omp_target_free(buffer, 0);
  CHECK(!failed);
}

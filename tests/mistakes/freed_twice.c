// error bad-free buffer
#include "mistake.h"

int main(void) {
  char *buffer = omp_target_alloc(800, 0);
  omp_target_free(buffer, 0);
  omp_target_free(PICK(buffer, NULL), 0); // AT
}

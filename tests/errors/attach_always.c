// Prints whether a data construct and a region attach a pointer when it and its target are present.
#include "../check.h"
static int values[4], *first = values, *second = values;

static int is_attached(int **pointer) {
  int *on_device;
  CHECK(!omp_target_memcpy(&on_device, omp_get_mapped_ptr(pointer, 0), sizeof on_device, 0, 0, -1, 0));
  return on_device == omp_get_mapped_ptr(values, 0);
}

int main(void) {
#pragma omp target enter data map(to : values, first, second)
#pragma omp target enter data map(to : first[0 : 4])
#pragma omp target map(to : second[0 : 4])
  ;
  printf("%d %d\n", is_attached(&first), is_attached(&second));
}

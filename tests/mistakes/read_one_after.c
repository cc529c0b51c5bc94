// error out-of-bounds data
#include "mistake.h"

// The section's size is no multiple of its alignment, so its end cannot be at a page's.
int main(void) {
  enum { COUNT = 1000001 };
  float *data = aligned_alloc(64, 4 << 20), sum = 0;
  memset(data, 0, 4 << 20);
#pragma omp target teams distribute parallel for map(to : data[0 : COUNT]) reduction(+ : sum)
  for (int i = 0; i < PICK(COUNT + 1, COUNT); i++)
    sum += data[i]; // AT
  CHECK(sum == 0);
}

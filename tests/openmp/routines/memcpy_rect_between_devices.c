// omp_target_memcpy_rect copies a 3-D block between any two devices, and reports at least 3 dimensions.
#include "../../check.h"
int main(void) {
  int h = omp_get_initial_device(), last = h - 1, src[3][4][5], out[2][2][3];
  size_t big[] = {3, 4, 5}, small[] = {2, 2, 3}, zero[] = {0, 0, 0}, off[] = {1, 2, 1};
  for (int i = 0; i < 60; i++) src[i / 20][i / 5 % 4][i % 5] = i;
  CHECK(omp_target_memcpy_rect(0, 0, 0, 0, 0, 0, 0, 0, 0, 0, h) >= 3);
  int *a = omp_target_alloc(sizeof src, 0), *b = omp_target_alloc(sizeof out, last);
  CHECK(!omp_target_memcpy(a, src, sizeof src, 0, 0, 0, h));
  CHECK(!omp_target_memcpy_rect(b, a, sizeof(int), 3, small, zero, off, small, big, last, 0));
  CHECK(!omp_target_memcpy(out, b, sizeof out, 0, 0, h, last));
  for (int i = 0; i < 12; i++) CHECK(out[i / 6][i / 3 % 2][i % 3] == src[1 + i / 6][2 + i / 3 % 2][1 + i % 3]);
}

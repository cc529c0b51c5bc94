// A device copy keeps the alignment of the host's, also when only a part of an object is mapped.
#include "../../check.h"
int main(void) {
  static _Alignas(4096) char page[5];
  static _Alignas(1 << 16) char large[1 << 16];
  static struct { int skipped, small; _Alignas(256) double wide[32]; } s;
  double *vector = aligned_alloc(64, 1024);
  volatile uintptr_t at[4];
#pragma omp target map(page, large, s.small, s.wide, vector[3 : 2]) map(from : at)
  at[0] = (uintptr_t)page, at[1] = (uintptr_t)large, at[2] = (uintptr_t)s.wide, at[3] = (uintptr_t)vector;
  CHECK(at[0] % 4096 == 0 && at[1] % (1 << 16) == 0 && at[2] % 256 == 0 && at[3] % 64 == 0);
  CHECK(at[0] != (uintptr_t)page);
}

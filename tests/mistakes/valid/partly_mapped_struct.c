// A whole struct in `update` and `exit data` stands for those of its members that are mapped.
#include <stdlib.h>

int main(void) {
  struct { int a, between, b, after; } s = {1, 2, 3, 4};
#pragma omp target enter data map(to : s.a, s.b)
#pragma omp target map(s.a, s.b)
  s.a += s.b;
#pragma omp target update from(s)
#pragma omp target exit data map(from : s)
  return s.a + s.between == 6 ? EXIT_SUCCESS : EXIT_FAILURE;
}

// A construct changes a count once; `to` and `from` on the same storage act as `tofrom` in either order.
#include "../../check.h"
static void twice(int *in, int *out) {
#pragma omp target map(to : in[0 : 4]) map(from : out[0 : 4])
  for (int i = 0; i < 4; i++) out[i] = 2 * in[i];
}
static void plus_one(int *in, int *out) {
#pragma omp target map(from : out[0 : 4]) map(to : in[0 : 4])
  for (int i = 0; i < 4; i++) { int v = in[i]; out[i] = v + 1; }
}
int main(void) {
  int x[4] = {11, 12, 13, 14};
  twice(x, x);
  CHECK(x[0] == 22 && x[3] == 28);
  x[0] = 100;
  plus_one(x, x);
  CHECK(x[0] == 101 && x[3] == 29 && !omp_target_is_present(x, 0));
}

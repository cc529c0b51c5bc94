// `always` and `delete` reach everything that nested mappers map.
#include "../../check.h"
typedef struct { int n; int *v; } Vec;
#pragma omp declare mapper(Vec x) map(x, x.v[0 : x.n])
typedef struct { int count; Vec *rows; } Matrix;
#pragma omp declare mapper(Matrix m) map(m, m.rows[0 : m.count])
int main(void) {
  int store[3][2] = {{0}};
  Vec rows[3] = {{2, store[0]}, {2, store[1]}, {2, store[2]}};
  Matrix m = {3, rows};
#pragma omp target enter data map(to : m)
#pragma omp target enter data map(to : m)
  store[2][1] = 4;
#pragma omp target map(always, tofrom : m)
  m.rows[2].v[1] *= 2;
  CHECK(store[2][1] == 8 && m.rows == rows && rows[2].v == store[2]);
#pragma omp target exit data map(delete : m)
  CHECK(!omp_target_is_present(&m, 0) && !omp_target_is_present(rows, 0) && !omp_target_is_present(store[2], 0));
}

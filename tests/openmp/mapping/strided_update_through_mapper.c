// A strided update applies the type's mapper to each of its elements, and to no other.
// Compilers: 22 or later. Earlier ones send a strided section of one dimension as contiguous.
#include "../../check.h"
typedef struct { int n; int *v; } Vec;
#pragma omp declare mapper(Vec x) map(x, x.v[0 : x.n])
int main(void) {
  int store[4] = {0};
  Vec rows[4] = {{1, store}, {1, store + 1}, {1, store + 2}, {1, store + 3}};
#pragma omp target data map(to : rows)
  {
#pragma omp target map(alloc : rows)
    for (int i = 0; i < 4; i++) rows[i].v[0] = 1;
#pragma omp target update from(rows[1 : 2 : 2])
  }
  for (int i = 0; i < 4; i++) CHECK(store[i] == i % 2 && rows[i].v == store + i);
}

// A thread that finds data mapped by another finds it copied too, however long the copy takes.
#include "../../check.h"
int main(void) {
  enum { N = 1 << 18 };
  static int table[N];
  table[N - 1] = 7;
#pragma omp parallel for num_threads(4)
  for (int i = 0; i < 400; i++) {
    int seen = 0;
#pragma omp target map(to : table) map(from : seen)
    seen = table[N - 1];
    CHECK(seen == 7);
    int *scribble = omp_target_alloc(sizeof table, 0);
    omp_target_memset(scribble, 0, sizeof table, 0);
    omp_target_free(scribble, 0);
  }
  CHECK(!omp_target_is_present(table, 0));
}

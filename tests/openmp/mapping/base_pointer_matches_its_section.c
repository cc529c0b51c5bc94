// A pointer matches the section that it is the base of, at any distance, on either side, and however
// many other mappings lie between them. Such a section costs no more memory than another.
#include "../../check.h"

enum { OTHERS = 40, FAR = 64 << 20 };

static void write_through(int *p, long index) {
  long step = index / (OTHERS + 1);
  for (int i = 1; i <= OTHERS; i++) {
    int *other = p + i * step;
#pragma omp target enter data map(alloc : other[0 : 1])
  }
  p[index] = 0;
#pragma omp target data map(tofrom : p[index : 4])
  {
#pragma omp target
    p[index] = 42;
    CHECK(p[index] == 0);
  }
  CHECK(p[index] == 42);
  uintptr_t seen;
#pragma omp target map(from : seen)
  seen = (uintptr_t)p;
  CHECK(seen == (uintptr_t)p);
  for (int i = 1; i <= OTHERS; i++) {
    int *other = p + i * step;
#pragma omp target exit data map(delete : other[0 : 1])
  }
}

int main(void) {
  int *p = (int *)calloc(2 * FAR + (1 << 20), sizeof *p) + FAR;
  for (long index = 500; index < FAR; index *= 50) write_through(p, index), write_through(p, -index);

  // `q` also lies between `p` and its section, which is the nearer one.
  int *q = p + 100;
#pragma omp target data map(tofrom : p[200 : 4], q[200 : 4])
#pragma omp target
  p[200] = 1, q[200] = 2;
  CHECK(p[200] == 1 && q[200] == 2);

  long before = rss_kib(), count = 30000;
  for (long i = 0; i < count; i++) {
#pragma omp target enter data map(alloc : p[FAR + i * 16 : 8])
  }
  CHECK((rss_kib() - before) * 1024 / count < 600);
}

// `update` and `exit data` of a struct move and unmap those of its members that are mapped, and
// leave the others alone, even one that lies between two of them.
#include "../../check.h"
typedef struct { int before, a, between, b, after, *p, *q; } S;

static int holds(S *s, int a, int b, int others) {
  return s->a == a && s->b == b && s->before == others && s->between == others && s->after == others;
}

// `s->a` and `s->b` are mapped with a count of 1.
static void exercise(S *s) {
  int *a = &s->a, *b = &s->b;
  *s = (S){7, 1, 7, 2, 7};
#pragma omp target update to(s[0 : 1])
#pragma omp target
  *a += 10, *b += 10;
  *s = (S){8, 0, 8, 0, 8};
#pragma omp target update from(s[0 : 1])
  CHECK(holds(s, 11, 12, 8));
#pragma omp target enter data map(alloc : b[0 : 1])
#pragma omp target
  *a += 10, *b += 10;
#pragma omp target exit data map(always, from : s[0 : 1])
  CHECK(holds(s, 21, 22, 8) && omp_target_is_present(b, 0));
#pragma omp target
  *b += 10;
#pragma omp target exit data map(from : s[0 : 1])
  CHECK(holds(s, 21, 32, 8) && !omp_target_is_present(a, 0) && !omp_target_is_present(b, 0));
}

int main(void) {
  S s = {0};
#pragma omp target enter data map(to : s.a, s.b)
  exercise(&s);
#pragma omp target enter data map(to : s.a)
#pragma omp target enter data map(to : s.b)
  exercise(&s);

  // The members are the ends of the item, so it lies within their storage.
  struct { int a, between, b; } ends = {1, 2, 3};
#pragma omp target enter data map(to : ends.a, ends.b)
  ends.a = ends.between = ends.b = 9;
#pragma omp target update from(ends)
  CHECK(ends.a == 1 && ends.between == 9 && ends.b == 3);
#pragma omp target exit data map(delete : ends)

  // Naming two members does not unmap the one between them.
#pragma omp target enter data map(to : s.a)
#pragma omp target enter data map(to : s.between)
#pragma omp target enter data map(to : s.b)
#pragma omp target exit data map(release : s.a, s.b)
  CHECK(!omp_target_is_present(&s.a, 0) && omp_target_is_present(&s.between, 0) && !omp_target_is_present(&s.b, 0));
#pragma omp target exit data map(delete : s)
  CHECK(!omp_target_is_present(&s.between, 0));

  // An attached pointer keeps its host value.
  int values[2] = {0};
  s.p = values;
#pragma omp target enter data map(to : s.a, s.p, s.p[0 : 2])
  s.a = s.b = -1;
#pragma omp target exit data map(from : s)
  CHECK(s.a == 21 && s.b == -1 && s.p == values && !omp_target_is_present(&s.p, 0));

  // The same holds for an array, whose sections may be far apart.
  enum { COUNT = 3 << 20 };
  char *bytes = calloc(COUNT, 1);
  for (int i = 5; i < COUNT; i += COUNT / 3) {
#pragma omp target enter data map(to : bytes[i : COUNT / 4])
  }
  memset(bytes, 1, COUNT);
#pragma omp target exit data map(from : bytes[0 : COUNT])
  for (int i = 0; i < COUNT; i++) CHECK(bytes[i] == (i % (COUNT / 3) < 5 || i % (COUNT / 3) >= 5 + COUNT / 4));
}

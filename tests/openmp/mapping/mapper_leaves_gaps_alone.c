// Copying a whole struct back skips the members that its mapper left out, but none that it allocated.
#include "../../check.h"
typedef struct { long first, skipped[3], last, *more; } Record;
#pragma omp declare mapper(ends : Record r) map(r.first, r.last, r.more) map(alloc : r.more[0 : 1])
#pragma omp declare mapper(all : Record r) map(r)

static void try(int count, int sends) {
  long *more = calloc(count, sizeof *more);
  Record in_part[3], whole[3], *p = in_part, *q = whole;
  for (int i = 0; i < count; i++) p[i] = q[i] = (Record){1, {2, 3, 4}, 5, &more[i]};
  if (sends) {
#pragma omp target enter data map(mapper(ends), to : p[0 : count]) map(mapper(all), to : q[0 : count])
  } else {
#pragma omp target enter data map(mapper(ends), alloc : p[0 : count]) map(mapper(all), alloc : q[0 : count])
  }
#pragma omp target
  for (int i = 0; i < count; i++) p[i].first = 10, p[i].last = 50, q[i] = (Record){10, {20, 30, 40}, 50};
#pragma omp target exit data map(from : p[0 : count], q[0 : count])
  for (int i = 0; i < count; i++) {
#pragma omp target exit data map(delete : more[i : 1])
    CHECK(p[i].first == 10 && p[i].skipped[1] == 3 && p[i].last == 50);
    CHECK(q[i].first == 10 && q[i].skipped[1] == 30 && q[i].last == 50);
  }
  free(more);
}

int main(void) { try(1, 1), try(3, 1), try(1, 0), try(3, 0); }

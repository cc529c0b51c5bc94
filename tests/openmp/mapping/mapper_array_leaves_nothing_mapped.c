// Reference counts return to zero at the end of a region, also for an array mapped through a mapper.
#include "../../check.h"
typedef struct { int in, unused, out; } Cell;
#pragma omp declare mapper(Cell c) map(to : c.in) map(from : c.out)
int main(void) {
  Cell row[6];
  for (int i = 0; i < 6; i++) row[i].in = i;
#pragma omp target map(tofrom : row)
  for (int i = 0; i < 6; i++) row[i].out = row[i].in + 1;
  for (int i = 0; i < 6; i++) CHECK(row[i].out == i + 1 && !omp_target_is_present(&row[i], 0));
}

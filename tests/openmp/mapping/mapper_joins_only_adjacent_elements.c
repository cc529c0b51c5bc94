// Whole elements go in one copy, but what a mapper leaves out between them is not copied.
#include "../../check.h"
typedef struct { long n; int *v; } Whole;
typedef struct { int sent, kept; } Part;
#pragma omp declare mapper(Whole whole) map(whole, whole.v[0 : whole.n])
#pragma omp declare mapper(sent : Part part) map(part.sent)
int main(void) {
  enum { N = 5 };
  int store[N] = {0};
  Whole wholes[N];
  Part parts[N];
  for (int i = 0; i < N; i++) wholes[i] = (Whole){1, store + i}, parts[i] = (Part){i, 7};
#pragma omp target map(tofrom : wholes[0 : N])
  for (int i = 0; i < N; i++) wholes[i].v[0] = i + wholes[i].n++;
  for (int i = 0; i < N; i++) CHECK(wholes[i].n == 2 && wholes[i].v == store + i && store[i] == i + 1);

#pragma omp target data map(mapper(sent), tofrom : parts[0 : N])
  {
#pragma omp target map(alloc : parts[0 : N])
    for (int i = 0; i < N; i++) parts[i].sent += 10, parts[i].kept = -1;
  }
  for (int i = 0; i < N; i++) CHECK(parts[i].sent == i + 10 && parts[i].kept == 7);
}

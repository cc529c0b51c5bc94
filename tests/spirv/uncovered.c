// Each region uses one thing that the device runtime for SPIR-V does not have.
#include <stdio.h>
#include <stdlib.h>

static int fibonacci(int n) { return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2); }

int main(int count, char **words) {
  int x = 0, (*function)(int) = abs;
  char text[] = "text";
#pragma omp target parallel map(x)
#pragma omp critical
  x++;
#pragma omp target map(x)
  x = fibonacci(count);
#pragma omp target map(x)
  x = function(x);
#pragma omp target map(x)
  x = rand();
#pragma omp target
  printf("%s", text);
#ifdef TASK
#pragma omp target map(x)
#pragma omp taskloop shared(x)
  for (int i = 0; i < count; i++) x = i;
#endif
}

int table[4], *inside = &table[2];
#pragma omp declare target enter(table, inside)

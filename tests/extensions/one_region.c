// Runs a region, and says whether that started libomp. With an argument it starts libomp first.
#include "../check.h"
int __kmpc_global_num_threads(void *);
int main(int count, char **arguments) {
  int x = 0;
  if (count > 1) omp_get_max_threads();
#pragma omp target map(x)
  x++;
  puts(__kmpc_global_num_threads(NULL) ? "started" : "asleep");
}

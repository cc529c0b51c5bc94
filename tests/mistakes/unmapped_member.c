// error unmapped-pointer grid.cells
#include "mistake.h"

struct Grid {
  int count;
  double *weights, *cells;
};

int main(void) {
  struct Grid grid = {8, calloc(8, sizeof(double)), calloc(8, sizeof(double))};
  double sum = 1;
#pragma omp target map(to : grid, grid.weights[0 : 8]) PICK(, map(to : grid.cells[0 : 8])) map(sum)
  for (int i = 0; i < grid.count; i++)
    sum += grid.weights[i] * grid.cells[i]; // AT
  CHECK(sum == 1);
}

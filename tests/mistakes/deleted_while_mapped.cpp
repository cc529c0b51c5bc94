// warning freed-while-mapped cells
#include "mistake.h"

int main() {
  double *cells = new double[1 << 20]();
#pragma omp target enter data map(to : cells[0 : 1 << 20])
#pragma omp target exit data map(delete : cells[0 : 1 << 20]) if (PICK(0, 1))
  delete[] cells; // AT
#pragma omp target
  ;
}

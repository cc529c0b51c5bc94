// error mapping-extended data
#include "mistake.h"

int main(void) {
  int *data = calloc(64, sizeof *data);
#pragma omp target data map(to : data[0 : 32])
  {
#pragma omp target update to(data[0 : PICK(33, 32)]) // AT
  }
}

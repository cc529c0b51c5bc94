// error data-race scratch
#include "../../mistakes/mistake.h"

int main(void) {
  int out[500], scratch[2];
#pragma omp target map(from : out) private(scratch)
#pragma omp parallel for PICK(, private(scratch))
  for (int i = 0; i < 500; i++) {
    for (int k = 0; k < 2 + i % 1; k++) scratch[(k + i) % 2] = i; // AT
    out[i] = scratch[i % 2];
  }
  CHECK(out[499] == 499);
}

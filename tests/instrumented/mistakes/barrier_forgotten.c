// error data-race tile
#include "../../mistakes/mistake.h"

int main(void) {
  int out[2][64];
#pragma omp target teams distribute map(from : out)
  for (int t = 0; t < 2; t++) {
    int tile[64];
#pragma omp parallel
    {
#pragma omp for PICK(nowait, )
      for (int i = 0; i < 64; i++) tile[i] = t + i; // AT
#pragma omp for
      for (int i = 0; i < 64; i++) out[t][i] = tile[63 - i]; // AT
    }
  }
  CHECK(out[1][0] == 64);
}

// error out-of-bounds tile
#include "../../mistakes/mistake.h"

int main(int count, char **arguments) {
  int out[2][64];
#pragma omp target teams distribute num_teams(2) thread_limit(64) map(from : out)
  for (int t = 0; t < 2; t++) {
    int tile[64];
#pragma omp parallel for
    for (int i = 0; i < 64; i++)
      tile[i + PICK(count, 0)] = i; // AT
#pragma omp parallel for
    for (int i = 0; i < 64; i++) out[t][i] = tile[63 - i];
  }
  CHECK(out[1][0] == 63);
}

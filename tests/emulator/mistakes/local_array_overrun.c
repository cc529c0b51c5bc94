// error out-of-bounds digits
#include "../../mistakes/mistake.h"

int main(int count, char **arguments) {
  int out[40];
#pragma omp target teams distribute parallel for num_teams(2) thread_limit(32) map(from : out)
  for (int i = 0; i < 40; i++) {
    int digits[8], others[8];
    for (int k = 0; k < 8; k++) digits[k] = others[k] = k * count;
    digits[i % 7 + PICK(3 * count * (i == 33), 0)] += i; // AT
    out[i] = digits[i % 8] + others[i % 5];
  }
  CHECK(out[39] == 11);
}

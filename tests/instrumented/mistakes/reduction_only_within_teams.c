// error data-race sum
#include "../../mistakes/mistake.h"

int main(void) {
  int sum = 0;
#pragma omp target teams distribute num_teams(4) map(sum) PICK(, reduction(+ : sum))
  for (int t = 0; t < 4; t++) {
#pragma omp parallel for reduction(+ : sum) // AT
    for (int i = 0; i < 10; i++) sum += i; // AT
  }
  CHECK(sum == 180);
}

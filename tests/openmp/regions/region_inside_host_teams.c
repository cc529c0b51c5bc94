// A league of the host's, even of one team, may launch regions that form leagues of their own.
#include "../../check.h"
int main(void) {
  int count = 0;
#pragma omp teams distribute num_teams(1)
  for (int i = 0; i < 2; i++) {
#pragma omp target teams distribute parallel for reduction(+ : count) map(count)
    for (int j = 0; j < 10; j++) count++;
  }
  CHECK(count == 20);
}

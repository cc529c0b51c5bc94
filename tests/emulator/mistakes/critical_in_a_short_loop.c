// warning data-race count
#include "../../mistakes/mistake.h"

int main(void) {
  int count = 0;
  // So short a loop falls to the first team.
#pragma omp target teams distribute parallel for map(count) num_teams(PICK(2, 1))
  for (int i = 0; i < 20; i++) {
#pragma omp critical
    count++; // AT
  }
  CHECK(count == 20);
}

// error out-of-bounds table
#include "../../mistakes/mistake.h"

char table[10];
#pragma omp declare target(table)

int main(int count, char **arguments) {
#pragma omp target teams distribute parallel for
  for (int i = 0; i < 10; i++)
    table[i + PICK(count, 0)] = 1; // AT
#pragma omp target update from(table)
  CHECK(table[9] == 1);
}

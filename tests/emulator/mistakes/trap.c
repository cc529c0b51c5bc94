// error device-crash -
#include "../../mistakes/mistake.h"

int main(int count, char **arguments) {
#pragma omp target teams distribute parallel for
  for (int i = 0; i < 100; i++)
    if (i == PICK(76, 200) + count) __builtin_trap(); // AT
}

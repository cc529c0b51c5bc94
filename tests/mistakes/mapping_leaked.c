// warning mapping-leaked scratch
#include "mistake.h"

int main(void) {
  static int scratch[64];
#pragma omp target enter data map(to : scratch) // AT
#pragma omp target enter data map(to : scratch)
#pragma omp target exit data map(PICK(release, delete) : scratch)
}

// Reads and writes one element beyond each end of sections of many sizes and alignments. Prints how
// many times each of the four mistakes was made.
#include "../mistake.h"

int main(void) {
  int cases = 0, *storage = aligned_alloc(4096, 1 << 20);
  memset(storage, 0, 1 << 20);
  for (int count = 1; count < 40000; count = count * 5 + cases % 4)
    for (int offset = 1; offset <= 16; offset *= 4, cases++) {
      volatile int *data = storage + offset;
#pragma omp target map(to : data[0 : count])
      data[-1];
#pragma omp target map(to : data[0 : count])
      data[count];
#pragma omp target map(to : data[0 : count])
      data[-1] = 1;
#pragma omp target map(to : data[0 : count])
      data[count] = 1;
    }
  printf("%d\n", cases);
}

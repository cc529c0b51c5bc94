// Regions use the `declare target` functions and variables of the libraries below them, on each
// device its own: the program (0) uses library 1, which uses library 2, which only has a function
// and uses library 3.
#include "../check.h"
#pragma omp begin declare target
extern int gain, table[4];
int amplify(int), twice(int), offset(void);
#if PART == 3
int table[4] = {1, 2, 3, 4};
static int calls;
int offset(void) { return table[3] + calls++; }
#elif PART == 2
int twice(int x) { return 2 * x + offset() - omp_is_initial_device() * 1000; }
#elif PART == 1
int gain = 1;
int amplify(int x) { return gain * twice(x); }
#else
int *last = &table[3];
int (*chosen)(int) = amplify;
#endif
#pragma omp end declare target

void set_gain(int value, int device);
#if PART == 1
void set_gain(int value, int device) {
#pragma omp target device(device)
  gain = value;
}
#elif PART == 0
int main(void) {
  for (int device = 0; device < 2; device++) {
    int seen[3];
    set_gain(10 + device, device);
    CHECK(gain == 1);
    table[3] = 100;
#pragma omp target update to(table[3 : 1]) device(device)
    table[3] = 0;
#pragma omp target map(from : seen) device(device)
    {
      seen[0] = amplify(1);
      seen[1] = gain++;
      ++*last;
      seen[2] = chosen(2);
    }
    CHECK(seen[0] == (10 + device) * 102 && seen[1] == 10 + device);
    CHECK(seen[2] == (11 + device) * 106);
#pragma omp target update from(gain, table) device(device)
    CHECK(gain == 11 + device && table[3] == 101);
    gain = 1;
  }
  return 0;
}
#endif

// error out-of-bounds data
#include "../../mistakes/mistake.h"

int main(void) {
  static char data[1001], out;
#pragma omp target data map(to : data[0 : 999]) map(from : out)
  for (int step = 0; step < 3000; step++) {
    int at = step == 2777 ? PICK(999, 998) : 0;
#pragma omp target map(data[0 : 999], out)
    out = data[at]; // AT
  }
}

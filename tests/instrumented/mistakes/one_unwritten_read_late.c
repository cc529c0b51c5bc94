// error unwritten-read data
#include "../../mistakes/mistake.h"

int main(void) {
  static double data[100000], out;
#pragma omp target data map(alloc : data) map(from : out)
  {
#pragma omp target
    for (int i = 0; i < 100000; i++)
      if (i != PICK(77777, -1)) data[i] = i;
#pragma omp target map(out)
    {
      double sum = 0;
      for (int i = 0; i < 100000; i++) sum += data[i]; // AT
      out = sum > 0;
    }
  }
}

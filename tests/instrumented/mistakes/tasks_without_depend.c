// error data-race value
#include "../../mistakes/mistake.h"

int main(void) {
  int out = 0;
#pragma omp target map(out)
  {
    int value = 0;
#pragma omp task shared(value) PICK(, depend(out : value))
    value = 5; // AT
#pragma omp task shared(value, out) depend(in : value)
    out = value; // AT
#pragma omp taskwait
  }
  CHECK(out == 5);
}

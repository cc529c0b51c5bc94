// error data-race sum
#include "../../mistakes/mistake.h"

int main(void) {
  double sum = 0;
#pragma omp target teams distribute parallel for map(sum) PICK(, reduction(+ : sum))
  for (int i = 0; i < 1000; i++) sum += i; // AT
  CHECK(sum == 499500);
}

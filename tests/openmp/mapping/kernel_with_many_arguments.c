// A kernel takes any number of arguments, odd or even, with its stack aligned.
#include "../../check.h"
#define TEN(f, p) f(p##0) f(p##1) f(p##2) f(p##3) f(p##4) f(p##5) f(p##6) f(p##7) f(p##8) f(p##9)
#define ALL(f) TEN(f, 1) TEN(f, 2) TEN(f, 3) TEN(f, 4) TEN(f, 5) TEN(f, 6) TEN(f, 7)
#define DECLARE(n) double v##n = n;
#define WEIGH(n) +n *v##n
int main(void) {
  ALL(DECLARE)
  double sum = 0;
  uintptr_t frame = 1;
#pragma omp target map(from : sum)
  sum = ALL(WEIGH);
  CHECK(sum == ALL(WEIGH));
#pragma omp target map(from : sum, frame)
  sum = -(ALL(WEIGH)), frame = (uintptr_t)__builtin_frame_address(0);
  CHECK(sum == -(ALL(WEIGH)) && frame % 16 == 0);
}

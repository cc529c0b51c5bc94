// Loops that ask the device runtime for their chunks, in teams of several warps.
// Compilers: 19 or later. LLVM 18's device runtime frees an ordered loop's state after each iteration.
#include "../../mistakes/mistake.h"

int main(void) {
  int squares[500], chain[100] = {0};
#pragma omp target parallel for schedule(dynamic, 3) map(from : squares)
  for (int i = 0; i < 500; i++) squares[i] = i * i;
#pragma omp target parallel for ordered map(chain)
  for (int i = 1; i < 100; i++) {
#pragma omp ordered
    chain[i] = chain[i - 1] + 1;
  }
  for (int i = 0; i < 500; i++)
    if (squares[i] != i * i) return 1;
  return chain[99] != 99;
}

// One directive discards two results, in a function that `main` calls.
__attribute__((noinline)) static int step(void) {
  int left = 0, right = 0;
#pragma omp target map(to : left, right)
  left = right = 1;
  return left + right;
}

int main(void) { return step() > 2; }

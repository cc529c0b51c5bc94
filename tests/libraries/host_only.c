// A region calls a function that a library with device code defines only for the host.
int level(void);
#if PART == 1
int current = 1;
#pragma omp declare target enter(current)
int level(void) { return current; }
#else
int main(void) {
  int seen;
#pragma omp target map(from : seen)
  seen = level();
  return seen;
}
#endif

// clang numbers these lambdas differently for the host and the device, unless `step` is inline.
#include <cstdio>

template <class F> int run(F f) {
  int result;
#pragma omp target map(from : result)
  result = f();
  return result;
}

#ifdef INLINE
inline
#endif
void step(bool with_first) {
  int x;
#pragma omp target map(from : x)
  x = [] { return 7; }();
  if (with_first) std::printf("%d\n", run([] { return 1; }));
  std::printf("%d\n", run([] { return 2; }));
}

int main(int argc, char **) { step(argc > 2); }

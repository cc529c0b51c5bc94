// The program and its library use each other's device code. With CONSTRUCTOR a device constructor
// does too, and with EARLY the library offloads before the program has registered.
#include "../check.h"
#pragma omp begin declare target
extern int steps[2], bonus;
int ping(int), pong(int);
#if PART == 0
int steps[2];
int ping(int n) { return steps[0]++, n ? pong(n - 1) : bonus; }
#else
int bonus = 5, *second = &steps[1];
int pong(int n) { return ++*second, ping(n); }
#ifdef CONSTRUCTOR
int constructed = ping(bonus - 5);
#endif
#endif
#pragma omp end declare target

int in_library();
#if PART == 1
int in_library() {
  int result;
#pragma omp target map(from : result)
  result = (bonus++, pong(1));
  return result;
}
#ifdef EARLY
int early = in_library();
#endif
#else
int main() {
  int result = in_library();
#pragma omp target map(result)
  result += ping(3);
  CHECK(steps[0] == 0 && steps[1] == 0);
#pragma omp target update from(steps)
  CHECK(result == 12 && steps[0] == 6 && steps[1] == 5);
}
#endif

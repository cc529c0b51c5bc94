// Variables of both a program and its library, whose device copies must stay apart. The constant and
// `stack` need no warning.
#include "../check.h"
#pragma omp begin declare target
[[gnu::weak]] extern const char constant[1 << 20] = {1};
#ifdef PLAIN
inline char large[1 << 20];
inline int stack[16], *top = stack;
static bool works(int at) { return ++large[at] && ++top - stack == 1; }
#else
inline char *memory;
inline int scale;
static struct Owner {
  Owner() { scale = 3; }
  ~Owner() { delete memory, memory = nullptr; }
} owner;
static bool works(int) { return (memory = new char) && scale == 3; }
#endif
#pragma omp end declare target

int in_library(int at);
#ifdef LIB
int in_library(int at) {
#pragma omp target map(at)
  at = works(at) + constant[at];
  return at;
}
#else
int main(int at, char **) {
  bool is_right;
#pragma omp target map(from : is_right)
  is_right = works(at) && !constant[at];
  CHECK(is_right);
  in_library(at);
}
#endif

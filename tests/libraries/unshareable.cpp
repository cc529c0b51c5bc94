// Ways in which a region could use two copies of a variable that the program and its library define.
#include "../check.h"
#pragma omp begin declare target
inline int stack[16];
int peek();
#if defined SELF_POINTER
inline int *top = stack;
#elif defined DESTRUCTOR
static struct Owner {
  ~Owner() { stack[0] = 0; }
} owner;
#elif PART == 1
int peek() { return stack[0]; }
#endif
#pragma omp end declare target
#ifdef FUNCTION_POINTER
#pragma omp declare target enter(peek) indirect
#endif

void in_library(int **stored, int *direct);
#if PART == 1
void in_library(int **stored, int *direct) {
#pragma omp target map(stored[ : 1]) is_device_ptr(direct)
  {
#ifdef ATTACHED_POINTER
    stack[0] = 3, stack[2] = **stored;
#elif defined STORED_READ
    stack[0] = 3, stack[2] = *(volatile int *)*stored;
#else
    if (*stored) **stored = 1;
#endif
    stack[1] = stack[0] + (direct ? *direct : 0);
  }
}
#else
int main() {
  int *stored = nullptr, *direct = nullptr, (*volatile chosen)() = nullptr;
#ifdef FUNCTION_POINTER
  chosen = peek;
#endif
  int (*call)() = chosen;
#pragma omp target map(from : stored, direct)
  {
    stored = direct = nullptr, stack[0] = 2;
#if defined STORED_POINTER || defined STORED_READ
    stored = stack;
#elif defined DEVICE_POINTER
    direct = stack;
#elif defined CALL
    stack[1] = peek();
#elif defined FUNCTION_POINTER
    stack[1] = call();
#endif
  }
#ifdef ATTACHED_POINTER
  struct { int *first; } view = {stack};
#pragma omp target data map(to : view, view.first[ : 1])
  in_library(&view.first, direct);
#else
  in_library(&stored, direct);
#endif
}
#endif

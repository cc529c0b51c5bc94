// A variable that a program and its library both define is one variable on the device too.
// Needs -rdynamic, to be one variable on the host.
#include "../../check.h"
#pragma omp begin declare target
inline long counter = 1;
inline double *attached;
inline const char *const names[] = {"first", "second"};
template <class T> struct Table { static T rows[100]; };
template <class T> T Table<T>::rows[100];
#pragma omp end declare target
inline int linked[4];
#pragma omp declare target link(linked)

#ifdef LIB
extern "C" long in_library(int at) {
  long seen;
#pragma omp target map(from : seen) map(linked)
  {
    seen = counter++ + names[at][0] - 's';
    Table<int>::rows[99] += Table<int>::rows[at];
    attached[at] += linked[at]++;
  }
  return seen;
}
#else
#include <dlfcn.h>
int main() {
  double data[2] = {0, 0.5};
  attached = data, counter = 10, linked[1] = 3;
#pragma omp target update to(counter)
#pragma omp target enter data map(to : attached[ : 2])
#pragma omp target map(linked)
  Table<int>::rows[1] = 7 + names[linked[0]][0] - 'f';

  void *lib = dlopen("./libinline_variable_in_two_libraries.so", RTLD_NOW);
  CHECK(lib);
  auto in_library = (long (*)(int))dlsym(lib, "in_library");
  CHECK(in_library(1) == 10);
#pragma omp target
  counter *= 100;
  CHECK(in_library(1) == 1100);
#pragma omp target update from(counter, Table<int>::rows)
  CHECK(counter == 1101 && Table<int>::rows[99] == 14 && linked[1] == 5);
  counter = 1100;
#pragma omp target update to(counter)
  CHECK(in_library(1) == 1100);
#pragma omp target exit data map(from : attached[ : 2])
  CHECK(data[1] == 12.5);
}
#endif

// A virtual call on an object that the host built runs the device's function, on its variables.
// Compilers: 23 or later. Earlier ones emit no lookup.
#include "../../check.h"
#pragma omp begin declare target
int where = 1;
struct Base { virtual int get() { return -1; } };
struct Derived : Base { int get() override { return where; } };
#pragma omp end declare target
int main() {
  Derived object;
  Base *volatile hidden = &object;
  Base *base = hidden;
  int seen = 0;
  where = 2;
#pragma omp target data map(to : object)
#pragma omp target map(from : seen)
  seen = base->get();
  CHECK(seen == 1);
}

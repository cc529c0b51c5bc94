// Global objects are constructed on the device in order of priority, and virtual calls work on those made there.
#include "../../check.h"

#pragma omp begin declare target
volatile int history;
struct Logged {
  Logged(int digit) { history = history * 10 + digit; }
};
__attribute__((init_priority(2000))) Logged second(2);
__attribute__((init_priority(300))) Logged first(1);

struct Shape {
  virtual int sides() const { return 0; }
};
struct Square : Shape {
  int sides() const override { return 4; }
};
#pragma omp end declare target

int main(int count, char **) {
  int seen = 0, sides = 0;
#pragma omp target map(from : seen, sides)
  {
    Shape shape;
    Square square;
    Shape *volatile chosen = count == 1 ? &square : &shape;
    seen = history, sides = chosen->sides();
  }
  CHECK(seen == 12 && sides == 4);
}

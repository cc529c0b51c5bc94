// Variables that the program and two libraries all define are one variable on the device.
// Needs -rdynamic, to be one variable on the host.
#include "../check.h"
#include <dlfcn.h>
#pragma omp begin declare target
inline long counter, slots[1 << 14];
inline const char *greeting = "hello";
[[gnu::weak]] int overridden = PART;
inline int next_ticket() {
  static int ticket = 10;
  return ticket++;
}
#pragma omp end declare target

// Templates, so that the kernels of each part have names of their own.
template <int> void add() {
#pragma omp target
  for (int i = 0; i < 2000; i++)
#pragma omp atomic
    counter++;
}

template <int> int ticket() {
  int seen;
#pragma omp target map(from : seen)
  seen = next_ticket() + overridden + greeting[0] - 'h';
  return seen;
}

// A mapped pointer and the name reach the same storage.
template <int> long alias(long *slot) {
  long seen;
#pragma omp target map(from : seen) map(slot[ : 1])
  {
    slots[9000] += 1;
    *(volatile long *)slot += 10;
    seen = *(volatile long *)&slots[9000];
  }
  return seen;
}

struct Part {
  void (*add)();
  int (*ticket)();
  long (*alias)(long *);
};
extern "C" Part part() { return {add<PART>, ticket<PART>, alias<PART>}; }

#if PART == 0
static Part part_of(const char *name) { return ((Part (*)())dlsym(dlopen(name, RTLD_NOW), "part"))(); }

int main() {
  const Part parts[] = {part(), part_of("lib1.so"), part_of("lib2.so")};
  CHECK(parts[2].ticket() == 10 && parts[0].ticket() == 11 && parts[1].ticket() == 12);
  slots[9000] = 100;
#pragma omp target update to(slots)
  CHECK(parts[1].alias(&slots[9000]) == 111 && parts[0].alias(&slots[9000]) == 122);
  CHECK(parts[2].alias(&slots[9000]) == 133);

  enum { ROUNDS = 30 };
#pragma omp parallel for num_threads(4)
  for (int thread = 0; thread < 4; thread++)
    for (int round = 0; round < ROUNDS; round++) {
      if (thread < 3) {
        parts[thread].add();
        continue;
      }
      slots[round] = round;
#pragma omp target update to(slots[round : 1])
      slots[round] = -1;
    }
#pragma omp target update from(counter, slots)
  CHECK(counter == 3 * ROUNDS * 2000 && slots[9000] == 133);
  for (int round = 0; round < ROUNDS; round++) CHECK(slots[round] == round);
}
#endif

// An image that takes long to load is loaded once, though several threads need it and one of them holds
// the system loader's lock. Needs -rdynamic.
#include "../check.h"
#include <dlfcn.h>
#include <omp.h>
#include <poll.h>
#include <thread>
#include <unistd.h>
#include <vector>

void start_threads();
void add_one();

#if PART == 0
#pragma omp begin declare target
struct Slow {
  int count = 0;
  Slow() {
    if (omp_is_initial_device()) return;
    (void)!write(STDOUT_FILENO, "constructed\n", 12);
    poll(nullptr, 0, 2500);
  }
} slow;
#pragma omp end declare target

void add_one() {
#pragma omp target
#pragma omp atomic
  slow.count++;
}

static std::vector<std::thread> threads;

void start_threads() {
  for (int thread = 0; thread < 3; thread++) threads.emplace_back(add_one);
}

int main(int argc, char **) {
  if (argc > 1) {
    CHECK(dlopen("lib1.so", RTLD_NOW));
  } else {
    start_threads();
    add_one();
  }
  for (auto &thread : threads) thread.join();
#pragma omp target update from(slow)
  CHECK(slow.count == 4);
}
#else
// The pause lets the other threads begin the load and wait for the loader. Any order must work.
[[gnu::constructor]] static void offload_under_the_loaders_lock() {
  start_threads();
  poll(nullptr, 0, 200);
  add_one();
}
#endif

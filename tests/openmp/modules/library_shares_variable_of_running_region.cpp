// A library that is opened while a region runs shares that region's inline variable without a loss.
// Needs -rdynamic, to be one variable on the host.
#include "../../check.h"
#pragma omp begin declare target
inline long counter;
#pragma omp end declare target

template <int> void add(long times) {
#pragma omp target
  for (long i = 0; i < times; i++)
#pragma omp atomic
    counter++;
}

#ifdef LIB
extern "C" void add_in_library() { add<1>(1000000); }
#else
#include <atomic>
#include <dlfcn.h>
#include <thread>
int main() {
  std::atomic<bool> has_begun = false;
  std::thread busy([&] {
    add<0>(1);
    has_begun = true;
    add<0>(30000000);
  });
  while (!has_begun) std::this_thread::yield();
  void *library = dlopen("./liblibrary_shares_variable_of_running_region.so", RTLD_NOW);
  CHECK(library);
  ((void (*)())dlsym(library, "add_in_library"))();
  busy.join();
#pragma omp target update from(counter)
  CHECK(counter == 31000001);
}
#endif

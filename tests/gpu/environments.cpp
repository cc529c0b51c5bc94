// What the host sets up in an image: the device environment, indirect calls, constructors and
// destructors, and each launch's grid and reduction buffer.
#include "../check.h"

// AMD's images, and clang 23's, have no `printf`; their twins print.
#if defined(__AMDGPU__) || defined(__NVPTX__) && __clang_major__ > 22
#define say(...)
#else
#define say(...) printf(__VA_ARGS__)
#endif
#if !defined(__NVPTX__) && !defined(__AMDGPU__)
// The host has no such function.
#pragma weak __llvm_omp_indirect_call_lookup
#endif

#pragma omp begin declare target
extern "C" void *__llvm_omp_indirect_call_lookup(void *);
volatile int history;
int scale = 1;

struct Logged {
  int digit, device;
  Logged(int digit) : digit(digit), device(omp_get_device_num()) { history = history * 10 + digit; }
  ~Logged() {
    if (!omp_is_initial_device())
      say("destroyed %d on %d\n", digit, device);
  }
};
__attribute__((init_priority(2000))) Logged second(2);
__attribute__((init_priority(300))) Logged first(1);
#pragma omp end declare target

#pragma omp begin declare target indirect
int scaled(int x) { return scale * x; }
int negated(int x) { return -scale * x; }
#pragma omp end declare target

// Constructed before any region, and destroyed after main.
struct Resident {
  int value = 1;
  ~Resident() {
#pragma omp target exit data map(from : value)
    printf("resident %d\n", value);
  }
} resident;

int main() {
  for (int device = 0; device < 2; device++) {
    int seen[4], results[2];
    unsigned long functions[2] = {(unsigned long)scaled, (unsigned long)negated};
#pragma omp target device(device) map(from : seen, results) map(to : functions)
    {
      seen[0] = omp_get_device_num(), seen[1] = omp_get_num_devices();
      seen[2] = history, seen[3] = first.device;
      scale = 7 + device;
      for (int i = 0; i < 2; i++)
        results[i] = ((int (*)(int))__llvm_omp_indirect_call_lookup((void *)functions[i]))(2);
    }
    CHECK(seen[0] == device && seen[1] == omp_get_num_devices() && seen[2] == 12 && seen[3] == device);
    CHECK(results[0] == 14 + 2 * device && results[1] == -results[0]);
  }

  for (int round = 0; round < 2; round++) {
    double sum = 0;
#pragma omp target teams distribute parallel for reduction(+ : sum)
    for (int i = 0; i < 1000; i++)
      sum += i;
    CHECK(sum == 499500);
  }

  int *value = &resident.value;
#pragma omp target enter data map(to : value[0 : 1])
#pragma omp target teams num_teams(1) thread_limit(64) ompx_dyn_cgroup_mem(512)
  *value = 42;
}

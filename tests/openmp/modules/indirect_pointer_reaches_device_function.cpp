// A pointer to an `indirect` function leads to the device's version, which has the device's globals.
#include "../../check.h"
#pragma omp begin declare target
int level = 1;
#pragma omp end declare target
#pragma omp begin declare target indirect
int read_level() { return level; }
int raise_level() { return ++level; }
#pragma omp end declare target

using Function = int (*)();
Function volatile functions[] = {read_level, raise_level};

int main() {
  for (int device = 0; device < 2; device++) {
    Function read = functions[0], raise = functions[1];
    int seen = 0;
#pragma omp target device(device)
    level = 10 * device;
#pragma omp target map(from : seen) device(device)
    seen = (raise(), read());
    CHECK(seen == 10 * device + 1 && level == 1 && read == read_level);

    // One that is stored in mapped data is the program's to translate.
    struct { Function call; } table = {(Function)omp_get_mapped_ptr((void *)raise, device)};
#pragma omp target map(to : table) map(from : seen) device(device)
    seen = table.call();
    CHECK(seen == 10 * device + 2 && level == 1);
  }
}

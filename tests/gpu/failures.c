// With an argument, fails in that way. Without one, it uses a little of everything and succeeds.
#include "../check.h"

int offset = 1;
#pragma omp declare target(offset)

int main(int count, char **arguments) {
  const char *failure = count > 1 ? arguments[1] : "";
  long length = strcmp(failure, "memory") ? 5000 : 1 << 28, sum = 0;
  int *values = calloc(length, sizeof *values), *wild = strcmp(failure, "fault") ? NULL : (int *)8;
#pragma omp target enter data map(to : values[0 : length])
#pragma omp target nowait is_device_ptr(wild)
  *(wild ? wild : values) = offset;
#pragma omp taskwait
#pragma omp target map(tofrom : sum)
  sum = values[0] + 1;
#pragma omp target exit data map(from : values[0 : length])
  CHECK(sum == 2 && values[0] == 1);
}

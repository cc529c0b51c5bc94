// A valid program gives the same results whether or not its maps copy. It prints which they did.
#include "../check.h"

int own = 1, linked = 2, *pointer;
#pragma omp declare target(own, pointer)
#pragma omp declare target link(linked)

int main(void) {
  int data[4] = {0, 10, 20, 30}, other[4] = {0, 10}, *seen;
  struct { int *member; } holder = {data};
  own = 5, linked = 7, pointer = other;
#pragma omp target data map(data)
  {
    CHECK(omp_target_is_present(data, 0));
#pragma omp target map(from : seen) map(linked, pointer[0 : 4], holder, holder.member[0 : 4])
    seen = data, data[0] = own + linked + pointer[1] + holder.member[2], own = 3, linked = 4;
    CHECK(omp_get_mapped_ptr(data, 0) == seen);
  }
  CHECK(data[0] == 38 && own == 5 && linked == 4 && pointer == other && holder.member == data);
#pragma omp target update from(own)
  CHECK(own == 3);
  puts(seen == data ? "shared" : "copied");
}

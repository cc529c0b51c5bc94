// One misuse for each name on the command line. It prints "finished" if the program goes on.
#include "../check.h"
#define CASE(name) if (!strcmp(argv[1], name))
int main(int argc, char **argv) {
  int *data = calloc(64, sizeof *data), *nothing = 0, on_host = -1;
  long huge = 1L << 44, negative = -argc;
  puts("started");
  CASE("extend") {
#pragma omp target data map(data[0 : 32])
#pragma omp target map(data[0 : 64])
    data[63] = 1;
  }
  CASE("present") {
#pragma omp target map(present, to : data[0 : 8])
    data[0] = 1;
  }
  CASE("no-address") {
#pragma omp target data map(data[0 : 32]) use_device_addr(huge) use_device_ptr(data)
    ;
  }
  CASE("null") {
#pragma omp target enter data map(to : nothing[0 : 4])
  }
  CASE("negative") {
#pragma omp target enter data map(to : data[0 : negative])
  }
  CASE("memory") {
#pragma omp target map(alloc : data[0 : huge]) map(from : on_host)
    on_host = omp_is_initial_device();
  }
  CASE("memory-with-data") {
    static int resident;
#pragma omp target data map(resident)
#pragma omp target map(alloc : data[0 : huge])
    data[0] = resident++;
  }
  CASE("device") for (int i = 0; i < 3; i++) {
#pragma omp target device(17) map(from : on_host)
    on_host = omp_is_initial_device();
  }
  CASE("routines") {
    size_t volume[] = {2, 3}, zero[] = {0, 0}, dims[] = {2, 2};
    CHECK(!omp_target_alloc(8, 17));
    omp_target_free(data, 0);
    CHECK(omp_target_memcpy(0, data, 4, 0, 0, 0, -1));
    CHECK(omp_target_memcpy_rect(data, data + 8, 4, 2, volume, zero, zero, dims, dims, -1, -1));
    CHECK(omp_target_disassociate_ptr(data, 0));
  }
  CASE("threads") for (int device = 0; device < 2; device++) {
#pragma omp target device(device)
    printf("device %d has %d threads\n", device, omp_get_max_threads());
  }
  CASE("none") for (int i = 0; i < 3; i++) {
#pragma omp target map(tofrom : on_host)
    on_host = omp_is_initial_device();
  }
  printf("finished on_host=%d devices=%d\n", on_host, omp_get_num_devices());
}

/* The part of a GPU's device runtime that reads what the host wrote, for the twin of a GPU image.
 * The rest of OpenMP comes from the host's libomp. */
#include <stdint.h>

struct pair { void *host, *device; };

__attribute__((visibility("protected"))) struct {
  uint32_t debug_mask, device_count, device_number, shared_bytes;
  uint64_t clock_hz;
  struct pair *indirect_calls;
  uint64_t indirect_call_count, warps;
} __omp_rtl_device_environment;
#define ENVIRONMENT __omp_rtl_device_environment

#pragma GCC visibility push(hidden)
int omp_get_device_num(void) { return ENVIRONMENT.device_number; }
int omp_get_num_devices(void) { return ENVIRONMENT.device_count; }

/* A binary search, so the table must be sorted. */
void *__llvm_omp_indirect_call_lookup(void *host) {
  for (uint64_t low = 0, high = ENVIRONMENT.indirect_call_count; low < high;) {
    struct pair *middle = &ENVIRONMENT.indirect_calls[(low + high) / 2];
    if (middle->host == host)
      return middle->device;
    if (middle->host < host)
      low = (low + high) / 2 + 1;
    else
      high = (low + high) / 2;
  }
  return host;
}

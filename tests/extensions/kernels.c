/* The device side of host.cu. */
#include <davit/device.h>

DAVIT_KERNEL(add, (uint8_t, small), (DAVIT_GLOBAL uint32_t *, values), (uint32_t, large)) {
  values[davit_global_id(1) * davit_global_size(0) + davit_global_id(0)] += small + large;
}

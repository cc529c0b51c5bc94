// The image of the programs here that use liboffload. It builds for the CPU and for SPIR-V.
#include <davit/device.h>

DAVIT_EXPORT DAVIT_GLOBAL uint32_t factor = 3;

// Reverses each group of 8 values, and scales them.
DAVIT_KERNEL(reverse, (DAVIT_GLOBAL uint32_t *, values)) {
  DAVIT_SHARED uint32_t group[8];
  group[davit_local_id(0)] = values[davit_global_id(0)];
  davit_barrier();
  values[davit_global_id(0)] = factor * group[7 - davit_local_id(0)];
}

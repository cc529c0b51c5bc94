/* Kernels that need nothing optional of a device. */
#include <davit/device.h>

DAVIT_KERNEL(nothing) {}

DAVIT_KERNEL(add, (uint32_t, amount), (DAVIT_GLOBAL uint32_t *, values)) {
  values[davit_global_id(0)] += amount;
}

DAVIT_KERNEL(count, (DAVIT_GLOBAL uint32_t *, total)) { davit_atomic_add(total, 1); }

/* Each work-item writes its twelve coordinates and sizes. */
DAVIT_KERNEL(locate, (DAVIT_GLOBAL uint32_t *, out)) {
  size_t row = davit_global_id(2) * davit_global_size(1) + davit_global_id(1);
  out += 12 * (row * davit_global_size(0) + davit_global_id(0));
  for (int d = 0; d < 3; d++) {
    out[d] = davit_local_id(d);
    out[3 + d] = davit_group_id(d);
    out[6 + d] = davit_group_size(d);
    out[9 + d] = davit_group_count(d);
  }
}

/* The order of these types leaves padding in the block. */
DAVIT_KERNEL(echo, (uint8_t, a), (uint64_t, b), (uint16_t, c), (float, d),
             (DAVIT_GLOBAL uint64_t *, out), (uint32_t, e)) {
  out[0] = a;
  out[1] = b;
  out[2] = c;
  out[3] = (uint32_t)d;
  out[4] = e;
}

/* Groups of up to 64 work-items, a power of two. */
DAVIT_KERNEL(sum_groups, (DAVIT_GLOBAL uint32_t *, values), (DAVIT_GLOBAL uint32_t *, sums)) {
  DAVIT_SHARED uint32_t partial[64];
  uint32_t me = davit_local_id(0);
  partial[me] = values[davit_global_id(0)];
  for (uint32_t half = davit_group_size(0) / 2; half > 0; half /= 2) {
    davit_barrier();
    if (me < half)
      partial[me] += partial[me + half];
  }
  if (me == 0)
    sums[davit_group_id(0)] = partial[0];
}

DAVIT_KERNEL(reverse_groups, (DAVIT_GLOBAL uint32_t *, values)) {
  DAVIT_LOCAL uint32_t *copy = (DAVIT_LOCAL uint32_t *)davit_dynamic_shared();
  copy[davit_local_id(0)] = values[davit_global_id(0)];
  davit_barrier();
  values[davit_global_id(0)] = copy[davit_group_size(0) - 1 - davit_local_id(0)];
}

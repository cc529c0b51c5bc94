/* A tiled product of two square matrices, for any device. crates/davit/examples/matrix.rs runs it.
 *
 *     clang --target=spirv64 -ffreestanding -O2 -c -I"$(davit libdir)/include" examples/matrix.c \
 *         -o matrix.spv
 */
#include <davit/services.h>

enum { TILE = 16 };

/* Each group of TILE by TILE work-items computes one tile. The size is a multiple of TILE. */
DAVIT_KERNEL(multiply, (uint32_t, size), (DAVIT_GLOBAL const float *, a),
             (DAVIT_GLOBAL const float *, b), (DAVIT_GLOBAL float *, product)) {
  DAVIT_SHARED float tile_a[TILE][TILE], tile_b[TILE][TILE];
  size_t row = davit_global_id(1), column = davit_global_id(0);
  uint32_t y = davit_local_id(1), x = davit_local_id(0);
  float sum = 0;
  for (uint32_t start = 0; start < size; start += TILE) {
    tile_a[y][x] = a[row * size + start + x];
    tile_b[y][x] = b[(start + y) * size + column];
    davit_barrier();
    for (int k = 0; k < TILE; k++)
      sum += tile_a[y][k] * tile_b[k][x];
    davit_barrier();
  }
  product[row * size + column] = sum;
  if (row == size - 1 && column == size - 1)
    davit_printf("  group (%u, %u) says: the last element is %.0f\n", davit_group_id(0),
                 davit_group_id(1), sum);
}

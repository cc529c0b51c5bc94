/* A kernel that prints, and asks the host for each square. The host programs are
 * examples/host.c and crates/davit/examples/rpc.rs.
 *
 *     cc -O2 -shared -fPIC -I"$(davit libdir)/include" examples/squares.c -o squares.so
 */
#include <davit/services.h>

enum { SQUARE = 0x01000000 };

DAVIT_KERNEL(squares, (DAVIT_GLOBAL uint64_t *, out)) {
  size_t id = davit_global_id(0);
  out[id] = davit_rpc_call(SQUARE, id, 0, 0);
  davit_printf("work-item %zu of group %u heard %lu\n", id, davit_group_id(0), out[id]);
}

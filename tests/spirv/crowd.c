// More work-items call the host at once than there are ports.
#include <davit/rpc.h>

DAVIT_KERNEL(crowd, (DAVIT_GLOBAL uint64_t *, out)) {
  size_t id = davit_global_id(0);
  if (id % 3)
    out[id] = davit_rpc_call(0x01000000, id, 0, 0);
}

// The initial_device_num given to a tool is the host's number, and is the one its data events use.
// Compilers: 19 or later. libomp 18 connects to libomptarget only if the tool has `device_initialize`.
#include "../../tool.h"
static int source = -8;
static void on_op(ompt_id_t t, ompt_id_t o, ompt_target_data_op_t op, void *s, int sd, void *d, int dd, size_t n, const void *ra) {
  if (op == ompt_target_data_transfer_to_device) source = sd;
}
static void subscribe(ompt_set_callback_t set) {
  ON(target_data_op, on_op);
}
int main(void) {
  int x = 0;
#pragma omp target map(tofrom : x)
  x++;
  printf("told %d, events use %d\n", host, source), fflush(stdout);
  CHECK((host == -1 || host == omp_get_initial_device()) && source == host);
}

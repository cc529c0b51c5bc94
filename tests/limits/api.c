// api CASE NUMBER: takes one size or count of the C API or of a kernel's call to that number. It
// prints the error, if there is one.
#ifdef LIB
#include <davit/services.h>

DAVIT_KERNEL(nothing, (uint64_t, number)) {}

DAVIT_KERNEL(printf_width, (uint64_t, number)) { davit_printf("%*d", (int)number, 1); }

DAVIT_KERNEL(printf_precision, (uint64_t, number)) { davit_printf("%.*f", (int)number, 1.0); }

DAVIT_KERNEL(read_short_file, (uint64_t, number)) {
  char room[1];
  davit_file empty = davit_fopen("/dev/null", "r");
  davit_fread(empty, room, number);
  davit_fgets(room, number, empty);
}

// The host gives up before any of it comes back.
DAVIT_KERNEL(read_endless_file, (uint64_t, number)) {
  char room[1];
  davit_fread(davit_fopen("/dev/zero", "r"), room, number);
}

DAVIT_KERNEL(written_bytes, (uint64_t, number)) { davit_rpc_call(DAVIT_RPC_WRITE_STDOUT, number, 0, 0); }
#else
#include "../liboffload/common.h"

static ol_result_t attempt(const char *name, size_t number) {
  ol_program_handle_t program = load(dev, "image.so");
  ol_kernel_launch_size_args_t grid = {1, {1, 1, 1}, {1, 1, 1}, 0};
  size_t argument_bytes = sizeof number;
  void *memory;
#define IS(case) !strcmp(name, #case)
  if (IS(allocated_bytes)) return olMemAlloc(dev, OL_ALLOC_TYPE_DEVICE, number, &memory);
  if (IS(argument_bytes)) argument_bytes = number;
  else if (IS(group_items)) grid.GroupSize.x = number;
  else if (IS(shared_bytes)) grid.DynSharedMemory = number;
  else return olLaunchKernel(NULL, dev, kernel_of(program, name), &number, sizeof number, &grid);
  return olLaunchKernel(NULL, dev, kernel_of(program, "nothing"), &number, argument_bytes, &grid);
}

int main(int, char **words) {
  start();
  ol_result_t error = attempt(words[1], strtoull(words[2], NULL, 0));
  if (error) fprintf(stderr, "%s\n", error->Details);
  return error != NULL;
}
#endif

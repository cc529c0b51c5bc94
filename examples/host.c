/* Runs the kernel of squares.c on the first device that accepts its image, and answers its calls.
 *
 *     L=$(davit libdir)
 *     cc examples/host.c -I"$L/include" -L"$L" -Wl,-rpath,"$L" -lLLVMOffload -o host
 *     ./host squares.so
 */
#include <davit/rpc_server.h>
#include <offload/OffloadAPI.h>
#include <stdio.h>
#include <stdlib.h>

enum { SQUARE = 0x01000000 };

static char image[1 << 20];
static size_t image_bytes;

static void check(ol_result_t result) {
  if (result != OL_SUCCESS) {
    fprintf(stderr, "error: %s\n", result->Details);
    exit(1);
  }
}

static unsigned square(void *port, unsigned lanes) {
  if (davit_request_opcode(port) != SQUARE)
    return DAVIT_RPC_NOT_MINE;
  davit_rpc_packet *packets = davit_request_receive(port);
  for (unsigned lane = 0; lane < lanes; lane++)
    if (davit_request_has_lane(port, lane))
      packets[lane].words[0] *= packets[lane].words[0];
  davit_request_send(port);
  return DAVIT_RPC_HANDLED;
}

static bool choose(ol_device_handle_t device, void *chosen) {
  bool accepts;
  check(olIsValidBinary(device, image, image_bytes, &accepts));
  if (accepts)
    *(ol_device_handle_t *)chosen = device;
  return !accepts;
}

int main(int argc, char **argv) {
  FILE *file = argc == 2 ? fopen(argv[1], "rb") : NULL;
  if (!file) {
    fputs("usage: host IMAGE\n", stderr);
    return 2;
  }
  image_bytes = fread(image, 1, sizeof image, file);
  fclose(file);

  ol_device_handle_t device = NULL;
  ol_platform_handle_t platform;
  check(olInit());
  check(olIterateDevices(choose, &device));
  if (!device) {
    fputs("error: no device accepts the image\n", stderr);
    return 1;
  }
  check(olGetDeviceInfo(device, OL_DEVICE_INFO_PLATFORM, sizeof platform, &platform));
  check(olPlatformRegisterRPCCallback(platform, square));

  ol_program_handle_t program;
  ol_symbol_handle_t kernel;
  ol_queue_handle_t queue;
  uint64_t *out;
  ol_kernel_launch_size_args_t size = {1, {2, 1, 1}, {2, 1, 1}, 0};
  check(olCreateProgram(device, image, image_bytes, &program));
  check(olGetSymbol(program, "squares", OL_SYMBOL_KIND_KERNEL, &kernel));
  check(olCreateQueue(device, &queue));
  check(olMemAlloc(device, OL_ALLOC_TYPE_MANAGED, 4 * sizeof *out, (void **)&out));
  check(olLaunchKernel(queue, device, kernel, &out, sizeof out, &size));
  check(olSyncQueue(queue));
  printf("squares: [%lu, %lu, %lu, %lu]\n", out[0], out[1], out[2], out[3]);
  check(olShutDown());
}

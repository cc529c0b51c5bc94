// api IMAGE TRIAL: what no test driver can settle about the C API on a GPU. Each is the first act of its process.
#include "../image.h"
#include <davit/rpc_server.h>
#include <offload/OffloadAPI.h>
#include <string.h>

#define OK(call) for (ol_result_t failure = call; failure; _Exit(1)) fprintf(stderr, "%s: %s\n", #call, failure->Details)

enum { READ = 0x01000000 };

static size_t image_bytes;
static ol_device_handle_t device, host;
static ol_program_handle_t program;
static void *cell;

static bool choose(ol_device_handle_t candidate, void *unused) {
  ol_platform_handle_t platform;
  ol_platform_backend_t backend;
  bool accepts = false;
  OK(olGetDeviceInfo(candidate, OL_DEVICE_INFO_PLATFORM, sizeof platform, &platform));
  OK(olGetPlatformInfo(platform, OL_PLATFORM_INFO_BACKEND, sizeof backend, &backend));
  if (backend == OL_PLATFORM_BACKEND_HOST)
    host = candidate;
  else if (!device)
    OK(olIsValidBinary(candidate, image, image_bytes, &accepts));
  device = accepts ? candidate : device;
  return true;
}

// Runs a kernel, and gives the word that it wrote.
static uint64_t launch(const char *name, uint64_t argument, uint32_t groups, uint32_t items) {
  struct { void *out; uint64_t argument; } arguments = {NULL, argument};
  ol_kernel_launch_size_args_t size = {1, {groups, 1, 1}, {items, 1, 1}, 0};
  ol_symbol_handle_t kernel;
  uint64_t result = 0;
  OK(olGetSymbol(program, name, OL_SYMBOL_KIND_KERNEL, &kernel));
  OK(olMemAlloc(device, OL_ALLOC_TYPE_DEVICE, sizeof result, &arguments.out));
  OK(olMemcpy(NULL, arguments.out, device, &result, host, sizeof result));
  OK(olLaunchKernel(NULL, device, kernel, &arguments, sizeof arguments, &size));
  OK(olMemcpy(NULL, &result, host, arguments.out, device, sizeof result));
  return result;
}

static unsigned read_cell(void *port, unsigned lanes) {
  if (davit_request_opcode(port) != READ)
    return DAVIT_RPC_NOT_MINE;
  davit_rpc_packet *packets = davit_request_receive(port);
  uint64_t value;
  OK(olMemcpy(NULL, &value, host, cell, device, sizeof value));
  packets[0].words[0] = value;
  davit_request_send(port);
  return DAVIT_RPC_HANDLED;
}

int main(int argc, char **argv) {
  CHECK(argc == 3);
  image_bytes = read_image(argv[1]);
  OK(olInit());
  OK(olIterateDevices(choose, NULL));
  CHECK(device);
  OK(olCreateProgram(device, image, image_bytes, &program));

  if (!strcmp(argv[2], "malloc")) {
    CHECK(launch("allocate", 64 << 20, 1, 1) == 42);
  } else if (!strcmp(argv[2], "function-address")) {
    ol_symbol_handle_t symbol;
    uint64_t address;
    OK(olGetSymbol(program, "thrice", OL_SYMBOL_KIND_GLOBAL_VARIABLE, &symbol));
    OK(olGetSymbolInfo(symbol, OL_SYMBOL_INFO_GLOBAL_VARIABLE_ADDRESS, sizeof address, &address));
    CHECK(launch("apply", address, 1, 1) == 42);
  } else if (!strcmp(argv[2], "callback-copies")) {
    ol_platform_handle_t platform;
    OK(olGetDeviceInfo(device, OL_DEVICE_INFO_PLATFORM, sizeof platform, &platform));
    OK(olPlatformRegisterRPCCallback(platform, read_cell));
    OK(olMemAlloc(device, OL_ALLOC_TYPE_DEVICE, 8, &cell));
    OK(olMemcpy(NULL, cell, device, &(uint64_t){42}, host, 8));
    CHECK(launch("ask", READ, 1, 1) == 42);
  } else {
    CHECK(!strcmp(argv[2], "full-grid-prints") && freopen("/dev/null", "w", stdout));
    uint32_t units;
    OK(olGetDeviceInfo(device, OL_DEVICE_INFO_NUM_COMPUTE_UNITS, sizeof units, &units));
    CHECK(launch("print", 0, 8 * units, 256) == 2048 * units);
  }
  OK(olShutDown());
}

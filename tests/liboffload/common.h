// What the programs in this folder share. A file with `#ifdef LIB` is also built as ./lib<name>.so.
#include <stdbool.h>

#include <OffloadAPI.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CHECK(c) do { if (!(c)) { fprintf(stderr, "line %d: %s\n", __LINE__, #c); _Exit(1); } } while (0)
#define OK(call) expect(call, OL_ERRC_SUCCESS, "", __LINE__)
#define REFUSED(call) CHECK((call) != OL_SUCCESS)
#define GIVES(code, text, call) expect(call, OL_ERRC_##code, text, __LINE__)

// The programs are written for LLVM 22's signatures.
#ifdef OL_INIT_ARGS_INIT
#define olInit() olInit(NULL)
#define olCreateEvent(queue, out) olCreateEvent(queue, OL_EVENT_FLAGS_NONE, out)
#define olMemUnregister(device, start) olMemUnregister(device, start, OL_MEMORY_REGISTER_FLAG_UNLOCK_MEMORY)
#define LAUNCH_EMPTY(queue, device, kernel, grid) olLaunchKernel(queue, device, kernel, grid, NULL, 0, NULL, NULL)
#define LAUNCH(queue, device, kernel, grid, block, a, b) \
  olLaunchKernel(queue, device, kernel, grid, NULL, 2, (void *[]){&block.a, &block.b}, (size_t[]){sizeof block.a, sizeof block.b})
#else
#define LAUNCH_EMPTY(queue, device, kernel, grid) olLaunchKernel(queue, device, kernel, NULL, 0, grid)
#define LAUNCH(queue, device, kernel, grid, block, a, b) olLaunchKernel(queue, device, kernel, &block, sizeof block, grid)
#endif

static void expect(ol_result_t result, ol_errc_t code, const char *text, int line) {
  if (result ? result->Code == code && strstr(result->Details, text) : code == OL_ERRC_SUCCESS) return;
  fprintf(stderr, "line %d: code %d: %s\n", line, result ? result->Code : 0, result ? result->Details : "");
  _Exit(1);
}

static ol_device_handle_t host, dev, other; /* dev and other: the first two CPU devices */

static bool pick(ol_device_handle_t d, void *unused) {
  ol_device_type_t type;
  OK(olGetDeviceInfo(d, OL_DEVICE_INFO_TYPE, sizeof type, &type));
  if (type == OL_DEVICE_TYPE_HOST) host = d;
  else if (type == OL_DEVICE_TYPE_CPU && !dev) dev = d;
  else if (type == OL_DEVICE_TYPE_CPU && !other) other = d;
  return true;
}

static void start(void) {
  host = dev = other = NULL;
  OK(olInit());
  OK(olIterateDevices(pick, NULL));
  CHECK(host && dev && other);
}

static ol_program_handle_t load(ol_device_handle_t device, const char *path) {
  static char image[1 << 20];
  ol_program_handle_t program;
  FILE *file = fopen(path, "rb");
  CHECK(file);
  OK(olCreateProgram(device, image, fread(image, 1, sizeof image, file), &program));
  fclose(file);
  return program;
}

static ol_symbol_handle_t kernel_of(ol_program_handle_t program, const char *name) {
  ol_symbol_handle_t symbol;
  OK(olGetSymbol(program, name, OL_SYMBOL_KIND_KERNEL, &symbol));
  return symbol;
}

#define GRID(groups, size) (&(ol_kernel_launch_size_args_t){1, {groups}, {size}, 0})

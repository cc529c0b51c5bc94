// Each kind of bad input gives its documented code, and details that name the cause.
#ifdef LIB
#include <davit/device.h>
DAVIT_EXPORT int table[4];
DAVIT_KERNEL(store, (int *, to), (int, value)) { *to = value; }
DAVIT_KERNEL(give_up) { davit_cpu_fail("no luck"); }
void bare(void) {}
#else
#include "common.h"
static ol_queue_handle_t q;
static char page[256];

static void handles(void) {
  ol_event_handle_t none = NULL;
  size_t size;
  GIVES(INVALID_NULL_HANDLE, "queue", olSyncQueue(NULL));
  GIVES(INVALID_NULL_HANDLE, "event", olWaitEvents(q, &none, 1));
  GIVES(INVALID_NULL_POINTER, "events", olWaitEvents(q, NULL, 1));
  GIVES(INVALID_SIZE, "impossible", olWaitEvents(q, &none, SIZE_MAX));
  GIVES(INVALID_QUEUE, "did not come", olSyncQueue((ol_queue_handle_t)page));
  GIVES(INVALID_EVENT, "that of a queue", olSyncEvent((ol_event_handle_t)q));
  GIVES(INVALID_DEVICE, "", olCreateQueue((ol_device_handle_t)((char *)dev + 999), &q));
  GIVES(INVALID_NULL_POINTER, "", olCreateQueue(dev, NULL));
  GIVES(INVALID_NULL_POINTER, "callback", olLaunchHostFunction(q, NULL, NULL));
  GIVES(INVALID_NULL_POINTER, "callback", olIterateDevices(NULL, NULL));
  GIVES(INVALID_SIZE, "is 0", olGetDeviceInfo(dev, OL_DEVICE_INFO_TYPE, 0, page));
  GIVES(INVALID_SIZE, "4 bytes", olGetDeviceInfo(dev, OL_DEVICE_INFO_TYPE, 3, page));
  GIVES(INVALID_ENUMERATION, "no property", olGetDeviceInfoSize(dev, OL_DEVICE_INFO_LAST, &size));
}

static void memory(void) {
  char *m, *again, *pinned;
  GIVES(INVALID_ENUMERATION, "", olMemAlloc(dev, OL_ALLOC_TYPE_LAST, 8, (void **)&m));
  GIVES(INVALID_SIZE, "0 bytes", olMemAlloc(dev, OL_ALLOC_TYPE_DEVICE, 0, (void **)&m));
  GIVES(OUT_OF_RESOURCES, "", olMemAlloc(dev, OL_ALLOC_TYPE_DEVICE, SIZE_MAX, (void **)&m));
  OK(olMemAlloc(dev, OL_ALLOC_TYPE_DEVICE, 64, (void **)&m));
  OK(olMemcpy(q, m + 1, dev, page, host, 63));
  OK(olMemcpy(q, m + 64, dev, page, host, 0));
  GIVES(INVALID_SIZE, "offset 1 ", olMemcpy(q, m + 1, dev, page, host, 64));
  GIVES(INVALID_SIZE, "offset 64 ", olMemcpy(NULL, page, host, m + 64, dev, 1));
  GIVES(INVALID_SIZE, "offset -1 ", olMemcpy(NULL, page, host, m - 1, dev, 8));
  GIVES(INVALID_SIZE, "address space", olMemcpy(NULL, m, dev, page, host, SIZE_MAX));
  GIVES(INVALID_SIZE, "65 bytes", olMemFill(q, m, 1, "x", 65));
  GIVES(INVALID_DEVICE, "belongs to", olMemcpy(NULL, m, other, page, host, 8));
  GIVES(NOT_FOUND, "olMemAlloc", olGetMemInfo(m + 64, OL_MEM_INFO_BASE, 8, page));
  GIVES(INVALID_ARGUMENT, "olMemAlloc", olMemFree(m + 1));
  OK(olSyncQueue(q));
  OK(olMemFree(m));
  OK(olMemAlloc(dev, OL_ALLOC_TYPE_DEVICE, 64, (void **)&again));
  GIVES(INVALID_ARGUMENT, "freed already", olMemFree(m));
  GIVES(INVALID_ARGUMENT, "freed", olMemcpy(NULL, page, host, m, dev, 8));

  OK(olMemRegister(dev, page, 128, 0, (void **)&pinned));
  OK(olMemRegister(dev, page + 8, 8, 0, (void **)&m));
  CHECK(m == pinned + 8);
  GIVES(INVALID_ARGUMENT, "overlaps", olMemRegister(dev, page + 64, 128, 0, (void **)&m));
  OK(olMemUnregister(dev, page + 8));
  OK(olMemUnregister(dev, page));
  GIVES(INVALID_ARGUMENT, "not registered", olMemUnregister(dev, page));
}

static void launches(void) {
  ol_program_handle_t program = load(dev, "./liberror_codes.so");
  ol_symbol_handle_t store = kernel_of(program, "store"), table;
  int stored = 0;
  struct { int *to, value; } args = {&stored, 5};
  size_t size;
  void *at;
  OK(olGetSymbol(program, "table", OL_SYMBOL_KIND_GLOBAL_VARIABLE, &table));
  OK(olGetSymbolInfo(table, OL_SYMBOL_INFO_GLOBAL_VARIABLE_ADDRESS, sizeof at, &at));
  GIVES(INVALID_SIZE, "has 16", olMemcpy(NULL, at, dev, page, host, 17));
  GIVES(SYMBOL_KIND, "store", olGetSymbolInfoSize(store, OL_SYMBOL_INFO_GLOBAL_VARIABLE_SIZE, &size));
  GIVES(SYMBOL_KIND, "", olCalculateOptimalOccupancy(dev, table, 0, &size));
  GIVES(NOT_FOUND, "table", olGetSymbol(program, "table", OL_SYMBOL_KIND_KERNEL, &table));
#ifndef OL_INIT_ARGS_INIT
  GIVES(INVALID_ARGUMENT, "null", olLaunchKernel(q, dev, store, NULL, 8, GRID(1, 1)));
  GIVES(INVALID_ARGUMENT, "12 bytes", olLaunchKernel(q, dev, store, &args, 8, GRID(1, 1)));
  GIVES(INVALID_SIZE, "arguments", olLaunchKernel(q, dev, kernel_of(program, "bare"), &args, SIZE_MAX / 4, GRID(1, 1)));
#endif
  GIVES(INVALID_DEVICE, "queue", LAUNCH(q, other, store, GRID(1, 1), args, to, value));
  GIVES(INVALID_DEVICE, "kernel", LAUNCH(NULL, other, store, GRID(1, 1), args, to, value));
  GIVES(INVALID_SIZE, "group size", LAUNCH(q, dev, store, GRID(1, 5000), args, to, value));
  GIVES(INVALID_NULL_POINTER, "size", LAUNCH(q, dev, store, NULL, args, to, value));
  CHECK(!stored);

  OK(LAUNCH_EMPTY(q, dev, kernel_of(program, "give_up"), GRID(100, 4)));
  OK(LAUNCH(q, dev, store, GRID(1, 1), args, to, value));
  GIVES(BACKEND_FAILURE, "no luck", olSyncQueue(q));
  OK(olSyncQueue(q));
  CHECK(stored == 5);
  OK(olDestroyProgram(program));
  GIVES(INVALID_ARGUMENT, "destroyed", LAUNCH(q, dev, store, GRID(1, 1), args, to, value));
  GIVES(INVALID_BINARY, "", olCreateProgram(dev, page, 0, &program));
}

static void wait_for_own_queue(void *unused) {
  GIVES(INVALID_QUEUE, "own queue", olSyncQueue(q));
  GIVES(INVALID_QUEUE, "own queue", olShutDown());
}

int main(void) {
  start();
  OK(olCreateQueue(dev, &q));
  handles();
  memory();
  launches();
  OK(olLaunchHostFunction(q, wait_for_own_queue, NULL));
  OK(olSyncQueue(q));
  OK(olShutDown());
  start();
  GIVES(INVALID_QUEUE, "destroyed", olSyncQueue(q));
}
#endif

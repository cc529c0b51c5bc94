// The arguments of olInit, aligned allocation, prefetches and the flags of events.
#include "../common.h"
// It is davit's, and not in LLVM 23's header.
ol_result_t olIteratePlatforms(bool (*visit)(ol_platform_handle_t, void *), void *data);
static bool note_backend(ol_platform_handle_t platform, void *seen) {
  ol_platform_backend_t backend;
  OK(olGetPlatformInfo(platform, OL_PLATFORM_INFO_BACKEND, sizeof backend, &backend));
  if (backend < OL_PLATFORM_BACKEND_LAST) *(int *)seen |= 1 << backend;
  return true;
}
static int backends(ol_init_args_t arguments) {
  int seen = 0;
  OK((olInit)(&arguments));
  OK(olIteratePlatforms(note_backend, &seen));
  OK(olShutDown());
  return seen;
}
int main(void) {
  GIVES(INVALID_SIZE, "Size", (olInit)(&(ol_init_args_t){8}));
  GIVES(INVALID_NULL_POINTER, "platforms", (olInit)(&(ol_init_args_t){sizeof(ol_init_args_t), 1}));
  ol_platform_backend_t amd = OL_PLATFORM_BACKEND_AMDGPU;
  CHECK(backends((ol_init_args_t){sizeof(ol_init_args_t), 1, &amd}) == (1 << amd | 1 << OL_PLATFORM_BACKEND_HOST));
  // All but UNKNOWN, which Unified Runtime skips.
  CHECK(backends((ol_init_args_t)OL_INIT_ARGS_INIT) == 0x1e);

  start();
  char *memory;
  for (size_t alignment = 1; alignment <= 2 << 20; alignment *= 2) {
    OK(olMemAllocAligned(dev, OL_ALLOC_TYPE_MANAGED, 10, alignment, (void **)&memory));
    CHECK((size_t)memory % alignment == 0);
  }
  GIVES(INVALID_ARGUMENT, "power of two", olMemAllocAligned(dev, OL_ALLOC_TYPE_DEVICE, 8, 0, (void **)&memory));
  GIVES(INVALID_ARGUMENT, "power of two", olMemAllocAligned(dev, OL_ALLOC_TYPE_DEVICE, 8, 24, (void **)&memory));
  GIVES(INVALID_SIZE, "", olMemAllocAligned(dev, OL_ALLOC_TYPE_DEVICE, 0, 8, (void **)&memory));

  ol_queue_handle_t q;
  ol_event_handle_t before, after;
  float elapsed = -1;
  OK(olCreateQueue(dev, &q));
  OK((olCreateEvent)(q, OL_EVENT_FLAGS_ENABLE_PROFILING, &before));
  strcpy(memory, "kept");
  OK(olMemPrefetch(q, 2, (const void *[]){memory, NULL}, (size_t[]){10, 0}, OL_MEM_MIGRATION_FLAG_HOST_TO_DEVICE));
  OK(olMemPrefetch(q, 0, NULL, NULL, OL_MEM_MIGRATION_FLAG_DEVICE_TO_HOST));
  GIVES(INVALID_NULL_POINTER, "addresses", olMemPrefetch(q, 1, NULL, NULL, OL_MEM_MIGRATION_FLAG_DEVICE_TO_HOST));
  GIVES(INVALID_ENUMERATION, "direction", olMemPrefetch(q, 0, NULL, NULL, 4));
  OK((olCreateEvent)(q, OL_EVENT_FLAGS_ENABLE_PROFILING, &after));
  OK(olGetEventElapsedTime(before, after, &elapsed));
  CHECK(elapsed >= 0 && !strcmp(memory, "kept"));
  GIVES(INVALID_ENUMERATION, "flag", (olCreateEvent)(q, 2, &after));
}

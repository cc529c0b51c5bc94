// `program ONE OTHER [global]` opens two plugins, and then has each make a call for the first time.
#ifdef LIB
#include <OffloadAPI.h>
#include <stdbool.h>
#include <stddef.h>
static ol_device_handle_t device;
static ol_queue_handle_t queue;

static bool take_first(ol_device_handle_t found, void *unused) {
  device = found;
  return false;
}

#if DAVIT_OFFLOAD_RELEASE == 23
#define INIT() olInit(NULL)
#define CREATE(event) olCreateEvent(queue, OL_EVENT_FLAGS_NONE, event)
#else
#define INIT() olInit()
#define CREATE(event) olCreateEvent(queue, event)
#endif

int start(void) { return INIT() || olIterateDevices(take_first, NULL) || olCreateQueue(device, &queue); }

int work(void) {
  ol_event_handle_t event;
  return CREATE(&event) || olSyncEvent(event);
}
#else
#include <dlfcn.h>
static int call(void *plugin, const char *name) { return ((int (*)(void))dlsym(plugin, name))(); }

int main(int count, char **words) {
  void *one = dlopen(words[1], RTLD_LAZY);
  if (call(one, "start")) return 2;
  void *other = dlopen(words[2], RTLD_LAZY | (count > 3 ? RTLD_GLOBAL : RTLD_LOCAL));
  return call(other, "start") || call(other, "work") || call(one, "work") ? 2 : 0;
}
#endif

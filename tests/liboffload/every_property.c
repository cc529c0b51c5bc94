// Every property of every object has a size and a value.
#include "common.h"
#define QUERY_ALL(Kind, KIND, object)                                                              \
  for (int property = 0; property < OL_##KIND##_INFO_LAST; property++) {                           \
    size_t size = 0;                                                                               \
    char value[512];                                                                               \
    OK(olGet##Kind##InfoSize(object, property, &size));                                            \
    CHECK(size > 0 && size <= sizeof value);                                                       \
    OK(olGet##Kind##InfoWithCodeLoc(object, property, size, value, NULL));                         \
  }
static bool visit(ol_device_handle_t device, void *unused) {
  ol_platform_handle_t platform;
  QUERY_ALL(Device, DEVICE, device);
  OK(olGetDeviceInfo(device, OL_DEVICE_INFO_PLATFORM, sizeof platform, &platform));
  QUERY_ALL(Platform, PLATFORM, platform);
  return true;
}
static bool stop(ol_device_handle_t device, void *count) { return !++*(int *)count; }
int main(void) {
  ol_queue_handle_t q, of_event;
  ol_event_handle_t e;
  ol_device_handle_t home;
  ol_dimensions_t most;
  ol_alloc_type_t type;
  char *m;
  int visits = 0;
  start();
  OK(olIterateDevices(visit, NULL));
  OK(olIterateDevices(stop, &visits));
  OK(olCreateQueue(other, &q));
  OK(olCreateEvent(q, &e));
  OK(olMemAlloc(other, OL_ALLOC_TYPE_MANAGED, 9, (void **)&m));
  QUERY_ALL(Queue, QUEUE, q);
  QUERY_ALL(Event, EVENT, e);
  QUERY_ALL(Mem, MEM, m + 8);
  OK(olGetEventInfo(e, OL_EVENT_INFO_QUEUE, sizeof of_event, &of_event));
  OK(olGetMemInfo(m, OL_MEM_INFO_DEVICE, sizeof home, &home));
  OK(olGetMemInfo(m, OL_MEM_INFO_TYPE, sizeof type, &type));
  OK(olGetDeviceInfo(dev, OL_DEVICE_INFO_MAX_WORK_GROUP_SIZE_PER_DIMENSION, sizeof most, &most));
  CHECK(visits == 1 && of_event == q && home == other && type == OL_ALLOC_TYPE_MANAGED && most.z == 1024);
}

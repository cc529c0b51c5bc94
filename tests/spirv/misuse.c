// Breaks the rules of Level Zero, to show that the test driver and the leak checker notice.
#include <level_zero/ze_api.h>
#include <stdio.h>

int main(void) {
  uint32_t one = 1;
  ze_driver_handle_t driver;
  ze_device_handle_t device;
  ze_context_handle_t context;
  ze_command_list_handle_t list;
  ze_event_pool_handle_t pool;
  ze_event_handle_t done;
  int *cell, first = 1, second = 2;
  zeInit(0);
  zeDriverGet(&one, &driver);
  zeDeviceGet(driver, &one, &device);
  zeContextCreate(driver, &(ze_context_desc_t){ZE_STRUCTURE_TYPE_CONTEXT_DESC}, &context);
  zeCommandListCreateImmediate(context, device,
                               &(ze_command_queue_desc_t){ZE_STRUCTURE_TYPE_COMMAND_QUEUE_DESC}, &list);
  zeEventPoolCreate(context, &(ze_event_pool_desc_t){ZE_STRUCTURE_TYPE_EVENT_POOL_DESC, NULL,
                                                     ZE_EVENT_POOL_FLAG_HOST_VISIBLE, 1},
                    0, NULL, &pool);
  zeEventCreate(pool, &(ze_event_desc_t){ZE_STRUCTURE_TYPE_EVENT_DESC}, &done);
  zeMemAllocHost(context, &(ze_host_mem_alloc_desc_t){ZE_STRUCTURE_TYPE_HOST_MEM_ALLOC_DESC}, 4, 4,
                 (void **)&cell);

  zeCommandListAppendMemoryCopy(list, cell, &first, 4, NULL, 0, NULL);
  zeCommandListAppendMemoryCopy(list, cell, &second, 4, NULL, 0, NULL);
  zeMemFree(context, cell);
  zeCommandListAppendBarrier(list, done, 0, NULL);
  zeEventHostSynchronize(done, UINT64_MAX);
  printf("the copy that ran last was number %d\n", *cell);

  zeCommandListAppendBarrier(list, done, 0, NULL);
  zeCommandListAppendMemoryCopy(list, cell, &first, 5, NULL, 0, NULL);
  zeEventPoolDestroy(pool);
  zeCommandListDestroy(list);
  zeCommandListDestroy(list);
}

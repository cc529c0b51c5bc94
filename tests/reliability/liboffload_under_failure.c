// liboffload_under_failure IMAGE: a little of everything, on the first device that takes the image
// of kernels.c. After an error code it tries once more. It exits with 2 if that works, with 4 if
// not, and with 3 if a value is wrong.
#include <OffloadAPI.h>
#include <stdio.h>
#include <stdlib.h>

#define RIGHT(condition) if (!(condition)) _Exit(3)
#define TRY(call) \
  for (ol_result_t result = call; result;) return fprintf(stderr, #call ": %s\n", result->Details), false

enum { LENGTH = 64, LARGE = 4 << 20 };
static char image[1 << 16];
static size_t image_bytes;
static ol_device_handle_t host, device;

static bool choose(ol_device_handle_t candidate, void *unused) {
  bool accepts = false;
  olIsValidBinary(candidate, image, image_bytes, &accepts);
  if (accepts && !device) device = candidate;
  host = candidate;
  return true;
}

static void count(void *calls) { ++*(int *)calls; }

// What queued work touches outlives a failed attempt.
static struct attempt { uint32_t sent[LENGTH], received[LENGTH], last, factor; int calls; } attempts[2];

static bool works(struct attempt *it) {
  ol_program_handle_t program;
  ol_symbol_handle_t kernel, variable;
  ol_queue_handle_t first, second;
  ol_event_handle_t begun, ended;
  void *values, *large, *pinned, *managed, *factor;
  float milliseconds;
  TRY(olIterateDevices(choose, NULL));
  TRY(olCreateProgram(device, image, image_bytes, &program));
  TRY(olGetSymbol(program, "reverse", OL_SYMBOL_KIND_KERNEL, &kernel));
  TRY(olGetSymbol(program, "factor", OL_SYMBOL_KIND_GLOBAL_VARIABLE, &variable));
  TRY(olGetSymbolInfo(variable, OL_SYMBOL_INFO_GLOBAL_VARIABLE_ADDRESS, sizeof factor, &factor));
  TRY(olCreateQueue(device, &first));
  TRY(olCreateQueue(device, &second));
  TRY(olMemAlloc(device, OL_ALLOC_TYPE_DEVICE, sizeof it->sent, &values));
  TRY(olMemAlloc(device, OL_ALLOC_TYPE_DEVICE, LARGE, &large));
  TRY(olMemAlloc(device, OL_ALLOC_TYPE_HOST, 4, &pinned));
  TRY(olMemAlloc(device, OL_ALLOC_TYPE_MANAGED, 4, &managed));

  for (int i = 0; i < LENGTH; i++) it->sent[i] = i;
  it->factor = 5;
  TRY(olMemcpy(NULL, factor, device, &it->factor, host, 4));
  TRY(olCreateEvent(first, &begun));
  TRY(olMemcpy(first, values, device, it->sent, host, sizeof it->sent));
  TRY(olLaunchKernel(first, device, kernel, &values, sizeof values,
                     &(ol_kernel_launch_size_args_t){1, {LENGTH / 8, 1, 1}, {8, 1, 1}, 0}));
  TRY(olMemFill(first, large, 4, &it->factor, LARGE));
  TRY(olCreateEvent(first, &ended));
  TRY(olWaitEvents(second, &ended, 1));
  TRY(olMemcpy(second, it->received, host, values, device, sizeof it->sent));
  TRY(olMemcpy(second, &it->last, host, (char *)large + LARGE - 4, device, 4));
  TRY(olMemFree(large));
  TRY(olLaunchHostFunction(second, count, &it->calls));
  TRY(olSyncQueue(second));
  TRY(olGetEventElapsedTime(begun, ended, &milliseconds));
  for (int i = 0; i < LENGTH; i++) RIGHT(it->received[i] == 5 * (i ^ 7));
  RIGHT(it->last == 5 && it->calls == 1 && milliseconds >= 0);

  TRY(olDestroyEvent(begun));
  TRY(olDestroyQueue(first));
  TRY(olMemFree(values));
  TRY(olDestroyProgram(program));
  return true;
}

int main(int count, char **arguments) {
  image_bytes = fread(image, 1, sizeof image, fopen(arguments[1], "rb"));
  if (olInit()) return 4;
  int status = works(&attempts[0]) ? 0 : works(&attempts[1]) ? 2 : 4;
  return olShutDown() ? 4 : status;
}

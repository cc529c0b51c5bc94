// The functions that are newer than LLVM 22, and the rules for RPC callbacks.
#ifdef LIB
#define DAVIT_RPC_LAYOUT 23
#include <davit/rpc.h>
DAVIT_KERNEL(ask, (uint64_t *, answer), (uint32_t, opcode)) { *answer = davit_rpc_call(opcode, 20, 0, 0); }
#else
#include "../common.h"
#include <davit/rpc_server.h>
#include <dirent.h>
#include <unistd.h>
void __tgt_register_rpc_callback(ol_platform_rpc_cb_t callback);

enum { BOTH = 1, SECOND, FAILS, WAITS };
static ol_queue_handle_t q;
static int first_calls;

static unsigned answer(davit_rpc_request *request, uint64_t addend) {
  davit_request_receive(request)->words[0] += addend;
  davit_request_send(request);
  return DAVIT_RPC_HANDLED;
}
static unsigned first(void *port, unsigned lanes) {
  first_calls++;
  CHECK(lanes == 1 && davit_request_has_lane(port, 0));
  return davit_request_opcode(port) == BOTH ? answer(port, 1) : DAVIT_RPC_NOT_MINE;
}
static unsigned second(void *port, unsigned lanes) {
  if (davit_request_opcode(port) == WAITS) GIVES(INVALID_QUEUE, "own queue", olSyncQueue(q));
  return davit_request_opcode(port) == FAILS ? DAVIT_RPC_FAILED : answer(port, 2);
}
static bool enlist(ol_platform_handle_t platform, void *callback) {
  OK(olPlatformRegisterRPCCallback(platform, callback));
  GIVES(INVALID_NULL_POINTER, "callback", olPlatformRegisterRPCCallback(platform, NULL));
  return true;
}
static int threads(void) {
  int count = 0;
  DIR *tasks = opendir("/proc/self/task");
  for (struct dirent *entry; (entry = readdir(tasks));) count += entry->d_name[0] != '.';
  closedir(tasks);
  return count;
}
static uint64_t reply;
static ol_result_t ask(ol_symbol_handle_t kernel, uint32_t opcode) {
  struct { uint64_t *answer; uint32_t opcode; } args = {&reply, opcode};
  OK(olLaunchKernel(q, dev, kernel, &args, sizeof args, GRID(1, 1)));
  return olSyncQueue(q);
}
static _Atomic int go;
static void gate(void *unused) {
  while (!go) usleep(100);
  usleep(20000);
}

int main(void) {
  __tgt_register_rpc_callback(first);
  OK(olInit());
  OK(olIteratePlatforms(enlist, second));
  OK(olIteratePlatforms(enlist, first));
  CHECK(threads() == 1);
  start();
  OK(olCreateQueue(dev, &q));
  ol_symbol_handle_t kernel = kernel_of(load(dev, "./libqueries_and_callbacks.so"), "ask");
  CHECK(!ask(kernel, BOTH) && reply == 21);
  CHECK(!ask(kernel, SECOND) && reply == 22 && first_calls == 2);
  GIVES(BACKEND_FAILURE, "opcode 0x3", ask(kernel, FAILS));
  CHECK(!ask(kernel, WAITS) && reply == 22);
  CHECK(!ask(kernel, DAVIT_RPC_MALLOC) && reply == 22);

  ol_event_handle_t before, after;
  bool done = true;
  float milliseconds = 0;
  OK(olCreateEvent(q, &before));
  OK(olLaunchHostFunction(q, gate, NULL));
  OK(olCreateEvent(q, &after));
  OK(olQueryQueue(q, NULL));
  OK(olQueryQueue(q, &done));
  CHECK(!done);
  go = 1;
  while (!done) OK(olQueryQueue(q, &done));
  OK(olGetEventElapsedTime(before, after, &milliseconds));
  CHECK(milliseconds >= 20 && milliseconds < 60000);
}
#endif

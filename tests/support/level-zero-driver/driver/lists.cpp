// Immediate command lists and events.
//
// Each list has a thread that runs its commands. Where nothing promises an order, it lets commands
// gather and runs the newest first.
#include "state.h"

#include <algorithm>
#include <chrono>

using namespace std::chrono;

struct Pool : Object {
  uint32_t count;
  bool host_visible;
  std::set<uint32_t> taken;
};
struct Event : Object {
  uint32_t index;
  bool signalled = false, promised = false;
};

static bool waits_are_over(const Command &command) {
  return std::all_of(command.waits.begin(), command.waits.end(),
                     [](auto event) { return find<Event>(event)->signalled; });
}

static std::list<Command>::iterator choose(List &list) {
  auto chosen = list.pending.end();
  for (auto command = list.pending.begin(); command != list.pending.end(); ++command) {
    if ((command == list.pending.begin() || !command->awaits_earlier) && waits_are_over(*command))
      chosen = command;
    if (list.in_order || command->holds_later)
      break;
  }
  return chosen;
}

static void work(List &list) {
  auto queue = clCreateCommandQueueWithProperties(state.context, state.device, nullptr, nullptr);
  std::unique_lock lock(state.mutex);
  for (;;) {
    list.wake.wait(lock, [&] { return list.closing || choose(list) != list.pending.end(); });
    if (list.closing)
      break;
    if (!list.in_order) {
      auto is_ordered = [&] { return std::any_of(list.pending.begin(), list.pending.end(),
                                                 [](auto &command) { return command.holds_later; }); };
      list.wake.wait_for(lock, seconds(5), [&] { return list.hurried || is_ordered(); });
    }
    auto command = choose(list);
    lock.unlock();
    bool succeeded = !command->run || command->run(queue);
    lock.lock();
    state.lost |= !succeeded;
    list.unflushed += command->is_launch;
    if (command->signal) {
      auto event = find<Event>(command->signal);
      event->signalled = true;
      event->promised = false;
      for (List *other : state.lists)
        if (other != &list && !other->pending.empty())
          other->wake.notify_one();
    }
    if (command->signal || list.pending.size() == 1)
      state.progress.notify_all();
    list.pending.erase(command);
  }
  clReleaseCommandQueue(queue);
}

#define EVENTS ze_event_handle_t signal, uint32_t wait_count, ze_event_handle_t *waits
#define APPEND(command) append(list, command, signal, wait_count, waits)

static void append(ze_command_list_handle_t handle, Command command, EVENTS) {
  auto list = find<List>(handle);
  // Before Xe3P, the lists of one ordinal and index share an engine.
  for (List *other : state.lists)
    require(!lacks("engines") || other == list.get() || other->computes != list->computes ||
                other->pending.empty() || !other->pending.front().is_launch,
            "the command waits behind another list's kernel");
  command.waits.assign(waits, waits + wait_count);
  for (auto event : command.waits) {
    find<Event>(event);
    command.uses.push_back(event);
  }
  if ((command.signal = signal)) {
    auto event = find<Event>(signal);
    require(!event->signalled && !event->promised, "the event was not reset before its next use");
    event->promised = true;
    command.uses.push_back(signal);
  }
  list->pending.push_back(std::move(command));
  list->wake.notify_one();
}

// Polls before it sleeps, as the drivers of GPUs do.
static void await(uint64_t timeout, const std::function<bool()> &is_done) {
  auto end_of_polling = steady_clock::now() + nanoseconds(std::min<uint64_t>(timeout, 100000));
  while (!is_done() && steady_clock::now() < end_of_polling) {
    held->unlock();
    std::this_thread::yield();
    held->lock();
  }
  if (timeout == UINT64_MAX)
    state.progress.wait(*held, is_done);
  else if (!state.progress.wait_for(*held, nanoseconds(timeout), is_done))
    throw Refusal{ZE_RESULT_NOT_READY};
  if (state.lost)
    throw Refusal{ZE_RESULT_ERROR_DEVICE_LOST};
}

static ze_result_t host_synchronize(ze_command_list_handle_t handle, uint64_t timeout) {
  return enter("zeCommandListHostSynchronize", nullptr, [&] {
    auto list = find<List>(handle);
    await(timeout, [&] { return list->pending.empty(); });
    list->unflushed = 0;
  });
}

extern "C" unsigned zeTestUnflushedLaunches() {
  std::lock_guard lock(state.mutex);
  unsigned launches = 0;
  for (List *list : state.lists)
    launches += list->unflushed;
  return launches;
}

// Starts just below the point where it wraps.
static uint64_t ticks() {
  static auto start = steady_clock::now();
  auto elapsed = duration<double>(steady_clock::now() - start).count();
  return (uint64_t(elapsed * TICKS_PER_SECOND) - 1000) & ((1ull << TIMESTAMP_BITS) - 1);
}

static Command copy_rows(char *to, size_t to_pitch, const char *from, size_t from_pitch,
                         size_t width, size_t rows) {
  require(width && rows, "the copy is empty");
  require(rows > 1 || to + width <= from || from + width <= to, "the ranges overlap",
          ZE_RESULT_ERROR_OVERLAPPING_REGIONS);
  auto run = [=](cl_command_queue) {
    for (size_t row = 0; row < rows; row++)
      memcpy(to + row * to_pitch, from + row * from_pitch, width);
    return true;
  };
  return {run, {allocation_of(to, (rows - 1) * to_pitch + width),
                allocation_of(from, (rows - 1) * from_pitch + width)}};
}

TABLE(CommandList, ze_command_list_dditable_t) {
  using Handle = ze_command_list_handle_t;
  using Region = const ze_copy_region_t *;
  ENTRY(CommandList, CreateImmediate, nullptr,
        (ze_context_handle_t context, ze_device_handle_t, const ze_command_queue_desc_t *wanted,
         Handle *to),
        find<Context>(context);
        require(wanted->ordinal <= COMPUTE_ORDINAL && wanted->index == 0, "no such queue");
        require(state.version >= VERSION_1_7 || !(wanted->flags & FLAG_IN_ORDER),
                "this version has no in-order lists", ZE_RESULT_ERROR_INVALID_ENUMERATION);
        List &list = create<List>("command list", context, to);
        list.in_order = wanted->flags & FLAG_IN_ORDER;
        list.computes = wanted->ordinal == COMPUTE_ORDINAL;
        state.lists.insert(&list);
        list.worker = std::thread(work, std::ref(list)););
  ENTRY(CommandList, Destroy, handle, (Handle handle),
        require(find<List>(handle)->pending.empty(), "the list has unfinished work",
                ZE_RESULT_ERROR_HANDLE_OBJECT_IN_USE);
        auto list = destroy<List>(handle);
        state.lists.erase(list.get());
        list->closing = true;
        list->wake.notify_one();
        held->unlock();
        list->worker.join(););
  ENTRY(CommandList, AppendBarrier, list, (Handle list, EVENTS),
        Command barrier;
        barrier.holds_later = true;
        barrier.awaits_earlier = wait_count == 0;
        APPEND(barrier););
  ENTRY(CommandList, AppendWaitOnEvents, list,
        (Handle list, uint32_t wait_count, ze_event_handle_t *waits),
        Command wait;
        wait.holds_later = true;
        append(list, wait, nullptr, wait_count, waits););
  ENTRY(CommandList, AppendWriteGlobalTimestamp, list, (Handle list, uint64_t *to, EVENTS),
        Command write{[=](cl_command_queue) { return *to = ticks(), true; }, {allocation_of(to, 8)}};
        require(write.uses[0], "the device cannot reach the memory");
        APPEND(write););
  ENTRY(CommandList, AppendMemoryCopy, list,
        (Handle list, void *to, const void *from, size_t bytes, EVENTS),
        APPEND(copy_rows((char *)to, 0, (const char *)from, 0, bytes, 1)););
  ENTRY(CommandList, AppendMemoryCopyRegion, list,
        (Handle list, void *to, Region in_to, uint32_t to_pitch, uint32_t, const void *from,
         Region in_from, uint32_t from_pitch, uint32_t, EVENTS),
        ze_copy_region_t flat = {0, 0, 0, in_to->width, in_to->height, 0};
        if (memcmp(in_to, &flat, sizeof flat) || memcmp(in_from, &flat, sizeof flat))
          throw Refusal{ZE_RESULT_ERROR_UNSUPPORTED_FEATURE};
        require(flat.width <= std::min(to_pitch, from_pitch), "a pitch is less than the width");
        APPEND(copy_rows((char *)to, to_pitch, (const char *)from, from_pitch, flat.width,
                         flat.height)););
  ENTRY(CommandList, AppendMemoryFill, list,
        (Handle list, void *to, const void *pattern, size_t length, size_t bytes, EVENTS),
        require(length && length <= MAX_PATTERN && !(length & (length - 1)),
                "the pattern's size is not a power of two within the limit");
        require(uintptr_t(to) % length == 0 && bytes % length == 0, "the range is not aligned");
        auto run = [=, copy = std::string((const char *)pattern, length)](cl_command_queue) {
          for (size_t at = 0; at < bytes; at += length)
            memcpy((char *)to + at, copy.data(), length);
          return true;
        };
        APPEND((Command{run, {allocation_of(to, bytes)}})););
  ENTRY(CommandList, AppendLaunchKernel, list,
        (Handle list, ze_kernel_handle_t kernel, const ze_group_count_t *groups, EVENTS),
        require(find<List>(list)->computes, "the list's queue runs no kernels");
        APPEND(launch_of(kernel, *groups)););
  if (std::min(version, state.version) >= ZE_MAKE_VERSION(1, 6))
    reinterpret_cast<void **>(out)[28] = reinterpret_cast<void *>(host_synchronize);
}

TABLE(EventPool, ze_event_pool_dditable_t) {
  ENTRY(EventPool, Create, nullptr,
        (ze_context_handle_t context, const ze_event_pool_desc_t *wanted, uint32_t,
         ze_device_handle_t *, ze_event_pool_handle_t *to),
        find<Context>(context);
        Pool &pool = create<Pool>("pool of events", context, to);
        pool.count = wanted->count;
        pool.host_visible = wanted->flags & ZE_EVENT_POOL_FLAG_HOST_VISIBLE;);
  ENTRY(EventPool, Destroy, pool, (ze_event_pool_handle_t pool), destroy<Pool>(pool););
}

static std::shared_ptr<Event> host_event(ze_event_handle_t handle) {
  auto event = find<Event>(handle);
  require(find<Pool>(event->parent)->host_visible, "the host cannot see the event");
  return event;
}

TABLE(Event, ze_event_dditable_t) {
  using Handle = ze_event_handle_t;
  ENTRY(Event, Create, handle,
        (ze_event_pool_handle_t handle, const ze_event_desc_t *wanted, Handle *to),
        auto pool = find<Pool>(handle);
        require(wanted->index < pool->count && pool->taken.insert(wanted->index).second,
                "the place in the pool is taken or absent");
        create<Event>("event", handle, to).index = wanted->index;);
  ENTRY(Event, Destroy, handle, (Handle handle),
        auto event = destroy<Event>(handle);
        find<Pool>(event->parent)->taken.erase(event->index););
  ENTRY(Event, HostSynchronize, nullptr, (Handle handle, uint64_t timeout),
        auto event = host_event(handle);
        require(event->signalled || event->promised, "nothing will signal the event");
        await(timeout, [&] { return event->signalled; }););
  ENTRY(Event, QueryStatus, nullptr, (Handle handle),
        if (!host_event(handle)->signalled) throw Refusal{ZE_RESULT_NOT_READY};);
  ENTRY(Event, HostReset, nullptr, (Handle handle),
        require(!is_in_use(handle), "unfinished work refers to the event");
        host_event(handle)->signalled = false;);
}

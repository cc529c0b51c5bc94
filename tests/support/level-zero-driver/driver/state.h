// The objects of the test driver, and the rules that every entry point shares.
//
// One lock guards everything. Handles are numbers that are never used twice, so a stale one is
// always caught. A broken rule is printed as a violation and returned as an error.
#pragma once

#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl_ext.h>
#include <level_zero/ze_ddi.h>

#include <condition_variable>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <thread>
#include <vector>

// Later than Debian's header.
constexpr uint32_t VERSION_1_7 = ZE_MAKE_VERSION(1, 7), FLAG_IN_ORDER = 2;

constexpr uint32_t COMPUTE_ORDINAL = 1, QUEUE_COUNT = 2, MAX_PATTERN = 16;
constexpr uint32_t MAX_GROUP_ITEMS = 1024, LOCAL_BYTES = 64 << 10;
constexpr uint64_t MEMORY_BYTES = 1ull << 30, MAX_ALLOCATION = MEMORY_BYTES / 2,
                   TICKS_PER_SECOND = 19200000, TIMESTAMP_BITS = 36;

struct Object {
  const char *kind = "";
  const void *parent = nullptr;
  virtual ~Object() = default;
};
struct Context : Object {};
struct Allocation : Object {
  size_t bytes;
};

// Something that a list will do. Until it has, what it refers to must stay as it is.
struct Command {
  std::function<bool(cl_command_queue)> run;
  std::vector<const void *> uses;
  std::vector<ze_event_handle_t> waits;
  ze_event_handle_t signal = nullptr;
  bool holds_later = false, awaits_earlier = false, is_launch = false;
};

struct List : Object {
  bool in_order, computes, closing = false;
  // Someone waits for it, so there is no point in letting commands gather.
  bool hurried = false;
  // Launches whose printf buffer is still to be written, which only a wait for the list does.
  unsigned unflushed = 0;
  std::list<Command> pending;
  std::condition_variable wake;
  std::thread worker;
};

struct State {
  std::mutex mutex;
  std::condition_variable progress;
  std::map<const void *, std::shared_ptr<Object>> objects;
  std::set<List *> lists;
  uintptr_t last_handle = 0x100;
  uint64_t allocated = 0;
  uint32_t version = ZE_MAKE_VERSION(1, 10);
  bool lost = false;
  // The failure to inject: of the `countdown`th next call of this function, or of any for "*".
  std::string failing;
  unsigned countdown = 0;
  ze_result_t failure;
  cl_device_id device = nullptr;
  cl_context context = nullptr;
};
// Never destroyed, since workers may outlive the process's exit handlers.
inline State &state = *new State;

// Whether ZE_TEST_DRIVER_LACKS names this.
inline bool lacks(const char *feature) {
  const char *lacking = getenv("ZE_TEST_DRIVER_LACKS");
  return lacking && strstr(lacking, feature);
}

// Carries a result out of an entry point.
struct Refusal {
  ze_result_t result;
};

inline thread_local const char *current_function;
inline thread_local std::unique_lock<std::mutex> *held;

inline void require(bool holds, const char *rule,
                    ze_result_t result = ZE_RESULT_ERROR_INVALID_ARGUMENT) {
  if (holds)
    return;
  fprintf(stderr, "VIOLATION in %s: %s\n", current_function, rule);
  throw Refusal{result};
}

template <class T> std::shared_ptr<T> find(const void *handle) {
  auto found = state.objects.find(handle);
  auto object = found == state.objects.end() ? nullptr : std::dynamic_pointer_cast<T>(found->second);
  require(object != nullptr, "the handle is destroyed, unknown or of another kind");
  return object;
}

template <class T, class Handle> T &create(const char *kind, const void *parent, Handle *handle) {
  auto object = std::make_shared<T>();
  object->kind = kind;
  object->parent = parent;
  *handle = reinterpret_cast<Handle>(state.last_handle += 2);
  state.objects[*handle] = object;
  return *object;
}

inline bool is_in_use(const void *handle) {
  for (List *list : state.lists)
    for (Command &command : list->pending)
      for (const void *used : command.uses)
        if (used == handle)
          return true;
  return false;
}

template <class T> std::shared_ptr<T> destroy(const void *handle) {
  auto object = find<T>(handle);
  constexpr auto in_use = ZE_RESULT_ERROR_HANDLE_OBJECT_IN_USE;
  require(!is_in_use(handle), "unfinished work refers to it", in_use);
  for (auto &other : state.objects)
    require(other.second->parent != handle, "an object that was made from it is live", in_use);
  state.objects.erase(handle);
  return object;
}

// Runs the body of an entry point. `exclusive` is a handle that takes one thread at a time.
ze_result_t enter(const char *function, const void *exclusive, const std::function<void()> &body);

#define ENTRY(table, field, exclusive, parameters, ...)                                            \
  out->pfn##field = [] parameters {                                                                \
    return enter("ze" #table #field, exclusive, [&] { __VA_ARGS__ });                              \
  }

#define TABLE(name, type)                                                                          \
  static void fill##name(uint32_t version, type *out);                                             \
  extern "C" ze_result_t zeGet##name##ProcAddrTable(ze_api_version_t version, type *out) {         \
    fill##name(version, out);                                                                      \
    return ZE_RESULT_SUCCESS;                                                                      \
  }                                                                                                \
  static void fill##name([[maybe_unused]] uint32_t version, [[maybe_unused]] type *out)

// Gives up to `*count` items, or only their number if there is no room for them.
template <class Count, class Fill> void give(Count *count, bool has_room, size_t items, Fill fill) {
  *count = has_room && *count && *count < items ? *count : items;
  for (size_t index = 0; has_room && index < *count; index++)
    fill(index);
}

// The allocation that holds an address, if any does. The range must then end inside it.
const void *allocation_of(const void *address, size_t bytes);
// The launch of a kernel with the arguments that it has now.
Command launch_of(ze_kernel_handle_t kernel, ze_group_count_t groups);

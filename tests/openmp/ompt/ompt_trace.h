// A tool that checks how callbacks pair up, and spells them out as letters; and a program for it.
// The including file defines `subscribe_to_operations`.
#include "../../tool.h"

static char trace[256];
static int is_up[64], loaded[64];
static int a[8], b[8];
extern char __executable_start[], etext[];

static void note(char letter) { trace[strlen(trace)] = letter; }
static void expect(const char *letters) {
  if (strcmp(trace, letters)) fprintf(stderr, "got %s, not %s\n", trace, letters), _Exit(1);
  memset(trace, 0, sizeof trace);
}
static void check_caller(const void *address) {
  CHECK(__executable_start < (char *)address && (char *)address < etext);
}

static void note_target(ompt_target_t kind, ompt_scope_endpoint_t end, int device, const void *caller) {
  CHECK(is_up[device]);
  check_caller(caller);
  note(end == ompt_scope_begin ? "?TEXU????texu"[kind] : ')');
}

static void note_data(ompt_target_data_op_t op, int from, void *address, int to, size_t bytes, const void *caller) {
  int starts_on_device = op == ompt_target_data_transfer_from_device || op == ompt_target_data_delete;
  CHECK(starts_on_device ? is_up[from] && to == host : from == host && is_up[to]);
  CHECK(bytes == 32 && !address == (op == ompt_target_data_delete));
  check_caller(caller);
  note("?a><d+-"[op]);
}

static void on_initialize(int device, const char *type, ompt_device_t *handle, ompt_function_lookup_t lookup, const char *text) {
  CHECK(!is_up[device]++ && *type && handle && !lookup("ompt_no_such_function"));
  note('I');
}
static void on_finalize(int device) { CHECK(is_up[device]-- && !loaded[device]); note('F'); }
static void on_load(int device, const char *file, int64_t offset, void *vma, size_t bytes, void *image, void *there, uint64_t id) {
  CHECK(is_up[device] && !loaded[device] && bytes > 4 && !memcmp(image, "\177ELF", 4) && (loaded[device] = id));
  note('L');
}
static void on_unload(int device, uint64_t id) { CHECK(loaded[device] == id); loaded[device] = 0; note('N'); }

static void subscribe_to_operations(ompt_set_callback_t set);

static void end(void) {
  // The exit handler, the end of both devices, and the two calls of the destructor.
  // LLVM 18 unregisters a module from a destructor, which comes after the program's own.
  expect(__clang_major__ == 18 ? "Xd)" "ad" "NFF" : "Xd)" "NFF" "IaF" "IdF");
  _Exit(0);
}

static void subscribe(ompt_set_callback_t set) {
  on_tool_end = end;
  CHECK(omp_get_num_devices() > 1);
  ON(device_initialize, on_initialize);
  ON(device_finalize, on_finalize);
  ON(device_load, on_load);
  ON(device_unload, on_unload);
  subscribe_to_operations(set);
}

// A tail call would return elsewhere.
__attribute__((disable_tail_calls)) static void unmap(void) {
#pragma omp target exit data map(delete : a)
}

__attribute__((destructor, disable_tail_calls)) static void use_after_the_last_module(void) {
  omp_target_free(omp_target_alloc(32, 1), 1);
}

int main(void) {
  atexit(unmap);
#pragma omp target teams num_teams(1) map(a)
  a[0]++;
  expect("ILTa>k<d)");
#pragma omp target firstprivate(b)
  b[0]++;
  expect("Ta>kd)");
#pragma omp target data map(to : a)
  {
#pragma omp target update from(a)
#pragma omp target nowait map(a)
    a[0]++;
#pragma omp taskwait
  }
  expect("Ea>)U<)tk)Xd)");

  void *memory = omp_target_alloc(32, 1);
  omp_target_memcpy(memory, a, 32, 0, 0, 1, omp_get_initial_device());
  omp_target_memcpy(b, a, 32, 0, 0, omp_get_initial_device(), omp_get_initial_device());
  omp_target_associate_ptr(b, memory, 32, 0, 1);
  omp_target_disassociate_ptr(b, 1);
  omp_target_free(memory, 1);
  expect("Ia>+-d");

#pragma omp target enter data map(alloc : a)
  expect("Ea)");
  return 1; // the tool's finalizer gives the verdict
}

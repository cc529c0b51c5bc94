// Queries give a value or the reason for none, and completion callbacks run once.
// Compilers: 18, 20, 21, 22, 23. 19's is linked with LLVM's own library, which lacks these entry points.
#include "../../check.h"
struct context { int version, flags, thread; };
omp_interop_t __tgt_interop_get(void *, int, int64_t, int, void *, struct context *, void *);
int __tgt_interop_use60(void *, omp_interop_t, struct context *, void *);
int __tgt_interop_release(void *, omp_interop_t, struct context *, void *);
void __tgt_target_sync(void *, int, void *, void *);
int ompx_interop_add_completion_callback(omp_interop_t, void (*)(omp_interop_t, void *), void *);

static void count(omp_interop_t object, void *calls) {
  CHECK(omp_get_interop_int(object, omp_ipr_device_num, NULL) == 1);
  ++*(int *)calls;
}

int main(void) {
  omp_interop_t object = omp_interop_none;
  int rc, calls = 0;
  omp_set_default_device(1);
#pragma omp interop init(targetsync : object)
  CHECK(omp_get_interop_int(object, omp_ipr_device_num, &rc) == 1 && rc == omp_irc_success);
  CHECK(omp_get_interop_str(object, omp_ipr_vendor_name, &rc) && rc == omp_irc_success);
  CHECK(!omp_get_interop_ptr(object, omp_ipr_device_num, &rc) && rc == omp_irc_type_int);
  CHECK(!omp_get_interop_int(object, omp_ipr_vendor_name, &rc) && rc == omp_irc_type_str);
  CHECK(!omp_get_interop_ptr(object, omp_ipr_targetsync, &rc) && rc == omp_irc_no_value);
  CHECK(!omp_get_interop_int(object, omp_ipr_first - 1, &rc) && rc == omp_irc_out_of_range);
  CHECK(!omp_get_interop_int(object, 0, &rc) && rc == omp_irc_out_of_range);
  CHECK(omp_get_num_interop_properties(object) == 0);
  CHECK(!strcmp(omp_get_interop_name(object, omp_ipr_targetsync), "targetsync"));
  CHECK(!strcmp(omp_get_interop_type_desc(object, omp_ipr_device_num), "int"));
  CHECK(strstr(omp_get_interop_rc_desc(object, omp_irc_type_ptr), "pointer"));

  CHECK(ompx_interop_add_completion_callback(object, count, &calls) == omp_irc_success && !calls);
#pragma omp interop use(object)
#pragma omp interop use(object)
  CHECK(calls == 1);
  ompx_interop_add_completion_callback(object, count, &calls);
#pragma omp interop destroy(object)
  CHECK(calls == 2 && ompx_interop_add_completion_callback(object, count, &calls) == omp_irc_other);

  // The runtime keeps one implicit object for each thread, and finishes it at a taskwait.
  struct context mine = {0, 1, 0}, theirs = {0, 1, 7};
  object = __tgt_interop_get(NULL, 1, -1, 0, NULL, &mine, NULL);
  CHECK(object && object == __tgt_interop_get(NULL, 1, 1, 0, NULL, &mine, NULL));
  CHECK(object != __tgt_interop_get(NULL, 1, 1, 0, NULL, &theirs, NULL));
  ompx_interop_add_completion_callback(object, count, &calls);
  __tgt_target_sync(NULL, theirs.thread, NULL, NULL);
  CHECK(calls == 2);
  __tgt_target_sync(NULL, mine.thread, NULL, NULL);
  CHECK(calls == 3);
  CHECK(__tgt_interop_use60(NULL, object, &mine, NULL) == 0);
  CHECK(__tgt_interop_release(NULL, object, &mine, NULL) == 0);
  CHECK(__tgt_interop_release(NULL, omp_interop_none, &mine, NULL) != 0);
}

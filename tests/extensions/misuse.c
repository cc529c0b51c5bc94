// Mistakes that get a warning and lose nothing.
#include "../check.h"
void *llvm_omp_target_lock_mem(void *, size_t, int);
void llvm_omp_target_unlock_mem(void *, int);
int __tgt_print_device_info(int64_t);
int main(void) {
  omp_interop_t object, copy;
  int rc;
#pragma omp interop init(target : object)
  copy = object;
#pragma omp interop destroy(object)
  CHECK(!omp_get_interop_int(copy, omp_ipr_device_num, &rc) && rc == omp_irc_empty);
#pragma omp interop init(target : object) device(99)
  CHECK(object == omp_interop_none && !omp_get_uid_from_device(99) && !__tgt_print_device_info(99));

  static char bytes[100];
  CHECK(llvm_omp_target_lock_mem(bytes, 50, 0) && llvm_omp_target_lock_mem(bytes + 10, 5, 0));
  llvm_omp_target_unlock_mem(bytes + 10, 0);
  CHECK(!llvm_omp_target_lock_mem(bytes + 40, 20, 0));
  llvm_omp_target_unlock_mem(bytes, 0);
  CHECK(llvm_omp_target_lock_mem(bytes + 40, 20, 0));
  llvm_omp_target_unlock_mem(bytes, 0);
}

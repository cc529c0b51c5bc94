// C++ in a region: statics that are made once, containers on the heap, and atomics of every width.
#define FIXED
#include <atomic>
#include <vector>

#include "../../mistakes/mistake.h"

static int once(int seed) {
  static std::vector<int> made(8, seed * 0 + 3);
  return made[7];
}

template <class T> static void counts() {
  T added = 0, swapped = 0, bits = 0;
#pragma omp target teams distribute parallel for map(added, swapped, bits)
  for (int i = 0; i < 100; i++) {
    __atomic_fetch_add(&added, 2, __ATOMIC_RELAXED), __atomic_fetch_sub(&added, 1, __ATOMIC_RELAXED);
    T old = __atomic_load_n(&swapped, __ATOMIC_ACQUIRE);
    while (!__atomic_compare_exchange_n(&swapped, &old, old + 1, false, __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE)) {}
    __atomic_fetch_or(&bits, T(1) << (8 * sizeof(T) - 1), __ATOMIC_RELAXED);
  }
  CHECK(added == 100 && swapped == 100 && bits == T(1) << (8 * sizeof(T) - 1));
  CHECK(__atomic_exchange_n(&added, 6, __ATOMIC_SEQ_CST) == 100);
  CHECK(__atomic_xor_fetch(&added, 3, __ATOMIC_SEQ_CST) == 5 && __atomic_and_fetch(&added, 4, __ATOMIC_SEQ_CST) == 4);
  CHECK(__atomic_nand_fetch(&added, 4, __ATOMIC_SEQ_CST) == T(~T(4)));
}

int main() {
  int out[100];
#pragma omp target teams distribute parallel for map(from : out)
  for (int i = 0; i < 100; i++) {
    std::vector<int> own;
    for (int k = 0; k <= i; k++) own.push_back(k);
    out[i] = own.back() + once(i);
  }
  CHECK(out[99] == 102);
  counts<unsigned char>(), counts<unsigned short>(), counts<unsigned>(), counts<unsigned long>();
#ifdef __GCC_HAVE_SYNC_COMPARE_AND_SWAP_16
  counts<unsigned __int128>();
#endif
}

// What the linker calls in place of LLVM's atomic instructions. clang 22 makes plain accesses of some of
// those, and many drivers have none for floating-point numbers or for fewer than 32 bits.
//
// Every order but the relaxed one gets a fence on both sides. A work-item's private memory is shared
// with no one, and has no atomics.
#include "spirv.h"

#define WORD_BUILTINS(T)                                                                           \
  T __spirv_AtomicLoad(T *, int, int);                                                             \
  T __spirv_AtomicIAdd(T *, int, int, T);                                                          \
  T __spirv_AtomicCompareExchange(T *, int, int, int, T desired, T expected);
WORD_BUILTINS(u32)
WORD_BUILTINS(u64)

#pragma clang attribute push([[gnu::always_inline]], apply_to = function)

template <int bytes> struct Bits;
template <> struct Bits<1> { using Type = unsigned char; using Word = u32; };
template <> struct Bits<2> { using Type = unsigned short; using Word = u32; };
template <> struct Bits<4> { using Type = u32; using Word = u32; };
template <> struct Bits<8> { using Type = u64; using Word = u64; };
template <class T> using BitsOf = typename Bits<sizeof(T)>::Type;

static inline void fence(bool ordered) {
  if (ordered)
    __spirv_MemoryBarrier(DEVICE, ACQUIRE_RELEASE);
}

// Replaces the value by `change` of it, and gives the old one. The store is within the loop, so a
// work-item never waits for another of its sub-group.
template <class T, class Change> static T update(T *address, int ordered, bool is_private, Change change) {
  using Word = typename Bits<sizeof(T)>::Word;
  if (is_private) {
    const T old = *address;
    *address = change(old);
    return old;
  }
  const u64 offset = sizeof(T) < sizeof(Word) ? u64(address) % sizeof(Word) : 0;
  Word *word = (Word *)((char *)address - offset);
  const Word mask = Word(BitsOf<T>(-1)) << 8 * offset;
  fence(ordered);
  for (Word seen = __spirv_AtomicLoad(word, DEVICE, RELAXED);;) {
    const T old = __builtin_bit_cast(T, BitsOf<T>(seen >> 8 * offset));
    const Word wanted = seen & ~mask | Word(__builtin_bit_cast(BitsOf<T>, T(change(old)))) << 8 * offset;
    const Word found =
        wanted == seen ? seen : __spirv_AtomicCompareExchange(word, DEVICE, RELAXED, RELAXED, wanted, seen);
    if (found == seen) {
      fence(ordered);
      return old;
    }
    seen = found;
  }
}

template <class T> static T add(T *address, T value, int ordered, bool is_private) {
  if constexpr (sizeof(T) >= 4)
    if (!is_private) {
      fence(ordered);
      const T old = __spirv_AtomicIAdd((BitsOf<T> *)address, DEVICE, RELAXED, value);
      fence(ordered);
      return old;
    }
  return update(address, ordered, is_private, [=](T old) { return BitsOf<T>(old) + BitsOf<T>(value); });
}

#define UPDATE(name, type, T, result)                                                              \
  extern "C" T __davit_atomic_##name##_##type(T *address, T value, int ordered, int is_private) {  \
    return update(address, ordered, is_private, [=](T old) -> T { return result; });               \
  }

#define ANY_TYPE(type, T)                                                                          \
  UPDATE(xchg, type, T, value)                                                                     \
  extern "C" T __davit_atomic_load_##type(T *address, int ordered, int is_private) {               \
    return update(address, ordered, is_private, [](T old) { return old; });                        \
  }

#define COMPARABLE(type, T)                                                                        \
  ANY_TYPE(type, T)                                                                                \
  extern "C" T __davit_atomic_cmpxchg_##type(T *address, T expected, T value, int ordered,         \
                                             int is_private) {                                     \
    return update(address, ordered, is_private, [=](T old) { return old == expected ? value : old; }); \
  }

#define INTEGER(T)                                                                                 \
  COMPARABLE(T, T)                                                                                 \
  extern "C" T __davit_atomic_add_##T(T *address, T value, int ordered, int is_private) {          \
    return add(address, value, ordered, is_private);                                               \
  }                                                                                                \
  extern "C" T __davit_atomic_sub_##T(T *address, T value, int ordered, int is_private) {          \
    return add(address, T(-BitsOf<T>(value)), ordered, is_private);                                \
  }                                                                                                \
  UPDATE(and, T, T, old & value)                                                                   \
  UPDATE(nand, T, T, ~(old & value))                                                               \
  UPDATE(or, T, T, old | value)                                                                    \
  UPDATE(xor, T, T, old ^ value)                                                                   \
  UPDATE(min, T, T, min(old, value))                                                               \
  UPDATE(max, T, T, old < value ? value : old)                                                     \
  UPDATE(umin, T, T, min<BitsOf<T>>(old, value))                                                   \
  UPDATE(umax, T, T, BitsOf<T>(old) < BitsOf<T>(value) ? value : old)

#define REAL(T)                                                                                    \
  ANY_TYPE(T, T)                                                                                   \
  UPDATE(fadd, T, T, old + value)                                                                  \
  UPDATE(fsub, T, T, old - value)                                                                  \
  UPDATE(fmin, T, T, value < old || old != old ? value : old)                                      \
  UPDATE(fmax, T, T, value > old || old != old ? value : old)

INTEGER(i8) INTEGER(i16) INTEGER(i32) INTEGER(i64)
REAL(float) REAL(double)
using Pointer = void *;
COMPARABLE(ptr, Pointer)

extern "C" void __davit_fence() { fence(true); }

#pragma clang attribute pop

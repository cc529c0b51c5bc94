// The part of the C library that regions may call. Mathematics is OpenCL's, with its precision.
#pragma once
#include "spirv.h"

#define EACH_PRECISION(form, name, builtin) form(name, builtin, double) form(name##f, builtin, float)

#define UNARY_OF(name, builtin, T)                                                                 \
  T __spirv_ocl_##builtin(T);                                                                      \
  API T name(T x) { return __spirv_ocl_##builtin(x); }
#define BINARY_OF(name, builtin, T)                                                                \
  T __spirv_ocl_##builtin(T, T);                                                                   \
  API T name(T x, T y) { return __spirv_ocl_##builtin(x, y); }
#define TO_LONG_OF(name, builtin, T)                                                               \
  API i64 name(T x) { return __spirv_ocl_##builtin(x); }
#define SCALING_OF(name, builtin, T)                                                               \
  T __spirv_ocl_##builtin(T, int);                                                                 \
  API T name(T x, int n) { return __spirv_ocl_##builtin(x, n); }

#define UNARY(name) EACH_PRECISION(UNARY_OF, name, name)
#define BINARY(name) EACH_PRECISION(BINARY_OF, name, name)

UNARY(acos) UNARY(acosh) UNARY(asin) UNARY(asinh) UNARY(atan) UNARY(atanh) UNARY(cbrt) UNARY(ceil)
UNARY(cos) UNARY(cosh) UNARY(erf) UNARY(erfc) UNARY(exp) UNARY(exp2) UNARY(exp10) UNARY(expm1)
UNARY(fabs) UNARY(floor) UNARY(lgamma) UNARY(log) UNARY(log10) UNARY(log1p) UNARY(log2) UNARY(logb)
UNARY(rint) UNARY(round) UNARY(sin) UNARY(sinh) UNARY(sqrt) UNARY(tan) UNARY(tanh) UNARY(tgamma)
UNARY(trunc)
BINARY(atan2) BINARY(copysign) BINARY(fdim) BINARY(fmax) BINARY(fmin) BINARY(fmod) BINARY(hypot)
BINARY(nextafter) BINARY(pow) BINARY(remainder)
EACH_PRECISION(UNARY_OF, nearbyint, rint)
EACH_PRECISION(TO_LONG_OF, lrint, rint) EACH_PRECISION(TO_LONG_OF, llrint, rint)
EACH_PRECISION(TO_LONG_OF, lround, round) EACH_PRECISION(TO_LONG_OF, llround, round)
EACH_PRECISION(SCALING_OF, ldexp, ldexp) EACH_PRECISION(SCALING_OF, scalbn, ldexp)

#define OTHERS(f, T)                                                                               \
  T __spirv_ocl_fma(T, T, T);                                                                      \
  int __spirv_ocl_ilogb(T);                                                                        \
  API T fma##f(T x, T y, T z) { return __spirv_ocl_fma(x, y, z); }                                 \
  API int ilogb##f(T x) { return __spirv_ocl_ilogb(x); }                                           \
  API void sincos##f(T x, T *sine, T *cosine) { *sine = sin##f(x), *cosine = cos##f(x); }          \
  API T modf##f(T x, T *whole) {                                                                   \
    *whole = trunc##f(x);                                                                          \
    return copysign##f(*whole == x ? 0 : x - *whole, x);                                           \
  }                                                                                                \
  API T frexp##f(T x, int *exponent) {                                                             \
    *exponent = x != 0 && x - x == 0 ? ilogb##f(x) + 1 : 0;                                        \
    return ldexp##f(x, -*exponent);                                                                \
  }

OTHERS(, double)
OTHERS(f, float)

API i32 abs(i32 x) { return x < 0 ? -x : x; }
API i64 labs(i64 x) { return x < 0 ? -x : x; }
API i64 llabs(i64 x) { return labs(x); }

API i32 memcmp(const unsigned char *a, const unsigned char *b, u64 bytes) {
  for (u64 at = 0; at < bytes; at++)
    if (a[at] != b[at])
      return a[at] - b[at];
  return 0;
}

// In a region, a lambda's references and pointers lead to the device's copies, and its values,
// `*this` among them, are unchanged. The program that includes this one adds unified shared memory.
#include "../../check.h"

// As in Kokkos and RAJA, the region is far from the lambda's variables.
template <class F> long run(F f) {
  long result = 0;
#pragma omp target map(from : result)
  result = f();
  return result;
}

template <class F> long run_private(F f) {
  long result = 0;
#pragma omp target map(from : result) firstprivate(f)
  result = f();
  return result;
}

#define EXPECT(expected, ...) \
  CHECK(run(__VA_ARGS__) == (long)(expected) && run_private(__VA_ARGS__) == (long)(expected))

template <class T> struct Single {
  T value;
  // With `*this` the object's first bytes are where a pointer would be.
  void check(char next) { EXPECT((long)value + next, [*this, next] { return (long)value + next; }); }
};

struct Model {
  long factor = 6, offset = 1;

  void check() {
    long x = 7;
    EXPECT(43, [*this, x] { return factor * x + offset; });
    EXPECT(43, [=, *this] { return factor * x + offset; });
    EXPECT(this, [this] { return (long)this; });
#pragma omp target data map(close, to : this[0 : 1])
    EXPECT(omp_get_mapped_ptr(this, 0), [self = this] { return (long)self; });
    // Here the region maps the object, so the host's would be the wrong one to write to.
    auto grow = [this, x] { offset += x; };
#pragma omp target
    grow();
    CHECK(offset == 8);
#pragma omp target firstprivate(grow) map(close, tofrom : offset)
    grow();
    CHECK(offset == 15);
#pragma omp target map(close, tofrom : this[0 : 1])
    grow();
    CHECK(offset == 22);
  }
};

// Outside an inline function, clang may number the lambdas differently for host and device.
inline void check_variables() {
  long scalar = 1, array[8] = {2, 2, 2, 2, 2, 2, 2, 2}, unmapped = 3;
  long *pointer = array, *middle = array + 4, *null = nullptr, &reference = scalar;
#pragma omp target data map(close, to : scalar, middle[0 : 2])
  {
    scalar = array[4] = -1;
    Single<long *>{&scalar}.check(0);
    EXPECT(-1, [scalar] { return scalar; });
    EXPECT(1, [&scalar] { return scalar; });
    EXPECT(1, [&reference] { return reference; });
    EXPECT(1, [&alias = scalar] { return alias; });
    EXPECT(1, [address = &scalar] { return *address; });
    EXPECT(2, [middle] { return *middle; });
    EXPECT(2, [&array] { return array[4]; });
    EXPECT(3, [&, middle](auto...) { return scalar + *middle; });
    EXPECT(&unmapped, [&unmapped] { return (long)&unmapped; });
    EXPECT(0, [null] { return (long)null; });
    EXPECT(3, [middle]() mutable { return *middle++ + 1; });
  }
#pragma omp target data map(close, tofrom : pointer[6 : 2])
  run([pointer] { return pointer[7] = 5; });
  CHECK(array[7] == 5);

  // A lambda that stays mapped follows its variable as that is mapped and unmapped.
  auto address = [pointer] { return (long)pointer; };
  long seen;
#pragma omp target data map(close, to : address)
  for (int round = 0; round < 2; round++) {
#pragma omp target data map(close, to : array)
#pragma omp target map(from : seen)
    seen = address();
    CHECK(seen != (long)array);
#pragma omp target map(from : seen)
    seen = address();
    CHECK(seen == (long)array);
  }
  CHECK(address() == (long)array);
}

int main() {
  Model().check();
  Single<char>{3}.check(4);
  Single<long>{1L << 40}.check(4);
  check_variables();
}

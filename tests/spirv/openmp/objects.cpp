// Classes by value, lambdas, templates, tables and `switch`.
#include "../../check.h"
#include <algorithm>
#include <array>
#include <cmath>
#include <complex>

struct Vector {
  double x, y, z;
  Vector operator+(Vector other) const { return {x + other.x, y + other.y, z + other.z}; }
};
#pragma omp declare reduction(+ : Vector : omp_out = omp_out + omp_in) initializer(omp_priv = {})

static double scaled_sum(Vector copy, double factor) {
  copy.x *= factor;
  return copy.x + copy.y + copy.z;
}

static int weight(int i) {
  static const short table[] = {3, 1, 4, 1, 5};
  switch (i % 7) {
  case 0: return 11;
  case 1: return 7;
  case 2: return 23;
  case 3: return 2;
  case 4: return 90;
  default: return table[i % 5];
  }
}

template <class Body> void for_all(int n, Body body) {
#pragma omp target teams distribute parallel for thread_limit(32)
  for (int i = 0; i < n; i++) body(i);
}

static double value(int i) {
  std::array<int, 9> local{};
  for (int j = 0; j < 9; j++) local[(i + j * 4) % 9] = weight(i + j);
  Vector v{1, 2, double(i)};
  auto z = std::complex<double>(i, 1) + std::complex<double>(2, i);
  return scaled_sum(v, 2) + v.x + *std::max_element(local.begin(), local.end()) + local[i % 9] + z.imag() + std::sqrt(4.0f);
}

int main() {
  constexpr int N = 300;
  double values[N], *to = values;
#pragma omp target data map(from : values)
#pragma omp target data use_device_ptr(to)
  for_all(N, [=](int i) { to[i] = value(i); });
  for (int i = 0; i < N; i++) CHECK(values[i] == value(i));

  Vector sum{};
#pragma omp target teams distribute parallel for reduction(+ : sum) thread_limit(20)
  for (int i = 0; i < N; i++) sum = sum + Vector{1, 2, double(i)};
  CHECK(sum.x == N && sum.y == 2 * N && sum.z == N * (N - 1) / 2);
}

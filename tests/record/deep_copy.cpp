// A struct that is deep-copied by mappers.
#include <cstdio>

struct Row {
  int length;
  double *values;
};
#pragma omp declare mapper(Row row) map(row, row.values[0:row.length])

struct Matrix {
  int count;
  Row *rows;
  double total;
};
#pragma omp declare mapper(Matrix it) map(it, it.rows[0:it.count])

int main() {
  Matrix matrix{20, new Row[20], 0};
  for (int r = 0; r < matrix.count; r++) {
    matrix.rows[r] = {r + 1, new double[r + 1]};
    for (int c = 0; c <= r; c++) matrix.rows[r].values[c] = r + c / 8.0;
  }
#pragma omp target map(tofrom : matrix)
  for (int r = 0; r < matrix.count; r++)
    for (int c = 0; c < matrix.rows[r].length; c++) matrix.total += matrix.rows[r].values[c] *= 3;
  std::printf("%g\n", matrix.total);
}

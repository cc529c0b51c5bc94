// error unmapped-pointer values
#include "mistake.h"

#include <vector>

int main() {
  std::vector<int> values(100, 2);
  int sum = 0, *first = values.data();
#pragma omp target PICK(map(to : values), map(to : first[0 : 100])) map(sum)
  for (int i = 0; i < 100; i++)
    sum += PICK(values, first)[i]; // AT
  CHECK(sum == 200);
}

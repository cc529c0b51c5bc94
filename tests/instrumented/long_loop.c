// Two neighbouring iterations race, in a loop that is too long for each to get a thread unasked.
enum { N = 2500000 };
static char cells[N];

int main(int count, char **arguments) {
#pragma omp target teams distribute parallel for
  for (int i = 0; i < N; i++) cells[i] = cells[i == 11 ? i - count : i] + 1;
}

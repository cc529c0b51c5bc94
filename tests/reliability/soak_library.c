// A library that offloads as it is loaded, has a variable, and has a function for indirect calls.
int base = 40;
#pragma omp declare target(base)

int twice(int value) { return 2 * value; }
#pragma omp declare target enter(twice) indirect

static int loaded;

__attribute__((constructor)) static void start(void) {
#pragma omp target map(from : loaded)
  loaded = 2;
}

// Gives 2 * value + 42.
int compute(int value, int device) {
#pragma omp target map(tofrom : value) device(device)
  value = twice(value) + base;
  return value + loaded;
}

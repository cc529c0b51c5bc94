// Variables of both a program and its library, whose device copies cannot be kept equal. The
// constant needs no warning.
#pragma omp begin declare target
[[gnu::weak]] extern const char constant[1 << 20] = {1};
#ifdef LARGE
inline char large[1 << 20];
#define FIRST large[0]
#else
struct Owner {
  char *memory = new char();
  ~Owner() { delete memory; }
};
inline Owner owner;
#define FIRST owner.memory[0]
#endif
#pragma omp end declare target

int in_library(int at);
#ifdef LIB
int in_library(int at) {
#pragma omp target
  FIRST += constant[at];
  return 0;
}
#else
int main(int at, char **) {
#pragma omp target
  FIRST += constant[at];
  return in_library(at);
}
#endif

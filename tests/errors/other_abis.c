// Calls the runtime as compilers that are not supported would: `other_abis IMAGE ENTRY ARGUMENTS`
// registers IMAGE with entries and launches with kernel arguments of the given versions. Version 0
// of the arguments stands for the call from before there were any.
#ifdef LIB
void words(void *environment, long *sum, long addend) { *sum += addend; }
#else
#include "../check.h"
struct Entry { uint64_t zero; uint16_t version, kind; uint32_t flags; void *address; const char *name; uint64_t size, data; void *aux; };
struct Image { char *start, *end; struct Entry *first, *last; };
struct Descriptor { int count; struct Image *images; struct Entry *first, *last; };
struct Arguments { uint32_t version, count; void **bases, **begins; int64_t *sizes, *types; void *names, *mappers; uint64_t trips, flags; uint32_t grid[7]; };
void __tgt_register_lib(struct Descriptor *);
int __tgt_target_kernel(void *, int64_t, int, int, void *, struct Arguments *);
int __tgt_target(int64_t, void *, int, void **, void **, int64_t *, int64_t *);
int main(int argc, char **argv) {
  static char bytes[1 << 20], key;
  int version = atoi(argv[3]);
  size_t size = fread(bytes, 1, sizeof bytes, fopen(argv[1], "rb"));
  struct Entry entry = {0, atoi(argv[2]), 1, 0, &key, "words"};
  struct Image image = {bytes, bytes + size, &entry, &entry + 1};
  __tgt_register_lib(&(struct Descriptor){1, &image, &entry, &entry + 1});
  long sum = 40;
  void *values[] = {&sum, (void *)2};
  struct Arguments arguments = {version, 2, values, values, (int64_t[]){8, 8}, (int64_t[]){0x23, 0x120}};
  if (version == 0) return __tgt_target(0, &key, 2, values, values, arguments.sizes, arguments.types);
  CHECK(__tgt_target_kernel(0, 0, -1, 0, &key, &arguments) == 0 && sum == 42);
}
#endif

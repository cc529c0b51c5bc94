// Registers the `requires` of two files as a compiler would: `reverse_offload`, and the bits SECOND.
#include "../check.h"
struct Entry { uint64_t zero; uint16_t version, kind; uint32_t flags; void *address; const char *name; uint64_t size, data; void *aux; };
struct Descriptor { int count; void *images; struct Entry *first, *last; };
void __tgt_register_lib(struct Descriptor *);
int main(void) {
  static struct Entry entries[] = {{0, 1, 1, 0x10, 0, "", 0, 2}, {0, 1, 1, 0x10, 0, "", 0, SECOND}};
  static struct Descriptor descriptor = {0, 0, entries, entries + 2};
  __tgt_register_lib(&descriptor);
#pragma omp target
  ;
}

// What generated mapping programs share. An object is a row of cells, each of which holds a pointer
// or one letter in all its bytes. In a description `*` is a pointer, `?` is undefined, `.` is not
// present, and `~` may be present or not.
#include "../check.h"

#define CELL(bytes) typedef struct { char all[bytes]; } cell##bytes
typedef char cell1;
typedef int cell4;
typedef double cell8;
CELL(24); CELL(512); CELL(1024); CELL(1368); CELL(4096); CELL(4104); CELL(8192); CELL(16384);
CELL(32769); CELL(300000);

#define SET(cell, letter) memset(&(cell), (letter) - '0', sizeof(cell))
#define SEE(cell, letter) see(#cell, &(cell), sizeof(cell), letter)

#pragma omp begin declare target
static void see(const char *name, const void *cell, size_t bytes, char letter) {
  const char *at = (const char *)cell;
  if (letter == '?' || (*at == letter - '0' && !memcmp(at, at + 1, bytes - 1))) return;
  dprintf(2, "%s holds %c to %c, not %c\n", name, *at + '0', at[bytes - 1] + '0', letter);
  _Exit(1);
}
#pragma omp end declare target

enum { DEVICES = 3, MAX_OBJECTS = 8, MAX_CELLS = 18, MIB = 1 << 20 };

// The last library defines the globals, and the other modules use its.
#if MODULE == 2
#define GLOBAL
#else
#define GLOBAL extern
#endif

// What deferred constructs depend on, by object.
GLOBAL char order[MAX_OBJECTS];

#if MODULE == 0
static struct object {
  const char *name;
  int cells, is_declared;
  // Where each cell starts, and what it holds if it is a pointer.
  char *at[MAX_CELLS + 1], *pointers[MAX_CELLS];
} objects[MAX_OBJECTS];
static int object_count;

// The heap's arrays lie in the middle of a range in which far pointers meet nothing else.
static char *heap;

static void *before_border(int object, size_t bytes) { return heap + (3 + 6 * object) * MIB - bytes; }

// On every device but the first, many mappings lie between a far pointer and its array.
static void make_heap(void) {
  heap = (char *)aligned_alloc(MIB, 600 * MIB) + 300 * MIB;
  for (int device = 1; device < DEVICES; device++)
    for (int i = 0; i < 24; i++) {
      char *other = heap + (i % 2 ? 13 * MIB : -MIB) + 64 * i;
#pragma omp target enter data map(alloc : other[0 : 1]) device(device)
    }
}

static void watch(const char *name, void *start, size_t width, const char *letters, int is_declared) {
  struct object *it = &objects[object_count++];
  *it = {name, (int)strlen(letters), is_declared, {(char *)start}};
  for (int cell = 0; cell < it->cells; cell++) {
    if (letters[cell] == '*') it->pointers[cell] = *(char **)it->at[cell];
    else memset(it->at[cell], letters[cell] - '0', width);
    it->at[cell + 1] = it->at[cell] + (letters[cell] == '*' ? sizeof(char *) : width);
  }
}

// `device` is -1 for the host.
static void expect_cell(int step, struct object *it, int cell, int device, char letter) {
  static char copy[sizeof(cell300000)];
  char name[99], *at = it->at[cell];
  size_t bytes = it->at[cell + 1] - at;
  snprintf(name, sizeof name, "after step %d, cell %d of %s on device %d", step, cell, it->name, device);
  const char *fault = NULL;
  if (device < 0 && letter == '*') {
    if (*(char **)at != it->pointers[cell]) fault = "points elsewhere";
  } else if (device < 0) {
    see(name, at, bytes, letter);
  } else if (letter != '~') {
    int ends = !!omp_target_is_present(at, device) + !!omp_target_is_present(at + bytes - 1, device);
    if (ends != (letter == '.' ? 0 : 2)) fault = letter == '.' ? "is present" : "is not present";
    if (!fault && !strchr(".*?", letter)) {
      void *there = omp_get_mapped_ptr(at, device);
      CHECK(there != at && !omp_target_memcpy(copy, there, bytes, 0, 0, omp_get_initial_device(), device));
      see(name, copy, bytes, letter);
    }
  }
  if (fault) fprintf(stderr, "%s %s\n", name, fault), _Exit(1);
}

// The description has each object on the host and then on each device, with a character between.
static void expect(int step, const char *description) {
  for (struct object *it = objects; it < objects + object_count; it++)
    for (int device = -1; device < DEVICES; device++, description++)
      for (int cell = 0; cell < it->cells; cell++) expect_cell(step, it, cell, device, *description++);
  putchar('.');
}

// Unmaps what a sequence has left.
static void finish(void) {
  for (struct object *it = objects; it < objects + object_count; it++)
    for (int device = 0; device < DEVICES && !it->is_declared; device++)
      for (int cell = 0; cell < it->cells; cell++) {
        char *at = it->at[cell];
#pragma omp target exit data map(delete : at[0 : 1]) device(device)
        CHECK(!omp_target_is_present(at, device));
      }
  object_count = 0;
  putchar('\n');
}

extern void (*const sequences[])(void);

int main(int count, char **arguments) {
  setbuf(stdout, NULL);
  make_heap();
  for (int next = count > 1 ? atoi(arguments[1]) : 0; sequences[next]; next++) sequences[next]();
  puts("done");
}
#endif

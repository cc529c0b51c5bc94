// The audit library (see rtld-audit(7)) that `davit run` names in LD_AUDIT. When a program asks the
// system loader for an offload runtime, it answers with davit's, before any RPATH is searched.
//
// It is in every program that the command starts, in a namespace of its own, so no program sees its
// symbols. It links nothing: a second C library would slow each of them down. The build defines
// LIBRARIES, the names that it answers, and SUFFIX, the end of its own entry in LD_AUDIT.
#define _GNU_SOURCE
#include <fcntl.h>
#include <limits.h>
#include <link.h>
#include <stdbool.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#define COUNT(array) (sizeof(array) / sizeof *(array))

static char **environment;

static long system_call(long number, long a, long b, long c, long d) {
  register long fourth __asm__("r10") = d;
  // Only mmap reads these two: no file, and no offset.
  register long fifth __asm__("r8") = -1;
  register long sixth __asm__("r9") = 0;
  __asm__ volatile("syscall"
                   : "+a"(number)
                   : "D"(a), "S"(b), "d"(c), "r"(fourth), "r"(fifth), "r"(sixth)
                   : "rcx", "r11", "memory");
  return number;
}

// What follows the prefix in the text; null if the text does not start with it.
static const char *after(const char *prefix, const char *text) {
  while (*prefix)
    if (*prefix++ != *text++) return 0;
  return text;
}

// Copies the text with its terminator, and gives the terminator's place.
static char *append(char *end, const char *text) {
  while ((*end = *text++)) end++;
  return end;
}

static const char *file_name(const char *path) {
  for (const char *at = path; *at; at++)
    if (*at == '/') path = at + 1;
  return path;
}

static const char *variable(const char *name_and_sign) {
  const char *value = 0;
  for (char **entry = environment; *entry && !value; entry++) value = after(name_and_sign, *entry);
  return value;
}

// Redirecting

// davit's folder and a slash, then the name that was last answered. The loader holds its lock
// while it asks, and copies the answer.
static char answer[PATH_MAX + NAME_MAX];
static char *answer_name;

static void find_own_folder(void) {
  const char *entry = variable("LD_AUDIT=");
  for (const char *at = entry; at && *at; at++) {
    if (*at == ':') entry = at + 1;
    if (!after(SUFFIX, at) || at - entry >= PATH_MAX) continue;
    for (answer_name = answer; entry <= at;) *answer_name++ = *entry++;
  }
}

char *la_objsearch(const char *name, uintptr_t *requester, unsigned stage) {
  static const char *const libraries[] = {LIBRARIES};
  if (stage != LA_SER_ORIG || !answer_name) return (char *)name;
  const char *file = file_name(name);
  for (unsigned index = 0; index < COUNT(libraries); index++) {
    const char *rest = after(libraries[index], file);
    if (!rest || *rest) continue;
    // A path with no version in it may lead to a release that davit lacks.
    if (file != name && after(".so", rest - 3)) break;
    append(answer_name, file);
    return answer;
  }
  return (char *)name;
}

// Making room for thread-local storage
//
// With an audit library, glibc fixes the size of static TLS before it loads the program's
// libraries, so they must fit in the surplus that is meant for dlopen. GCC's ThreadSanitizer and
// jemalloc do not, and would fail to load. So a program whose libraries need more is executed
// again, before any of its code has run, with the tunable that enlarges the surplus.
//
// What need not be static is then allocated on the heap. GCC 12's leak checker misreads such a block
// if it lies 16 bytes into a page, and crashes, so it is told not to track them. It still scans them.

#define LEAK_OPTIONS "LSAN_OPTIONS=intercept_tls_get_addr=0:"
#define TUNABLE "glibc.rtld.optional_static_tls="
// Set with the tunable. It holds the name of the process, which executing by another path changes.
#define RESTARTED "DAVIT_INTERNAL_RESTARTED="

enum {
  DEFAULT_TUNABLE = 512,
  // What glibc adds to the surplus for an audit library, and this one does not use.
  SPARE_BYTES = 288,
  // For the libraries that are still to come, so that one restart is usually enough.
  MARGIN_BYTES = 2048,
};

static bool may_restart, has_leak_options;
static unsigned long tunable = DEFAULT_TUNABLE, needed_bytes;

static unsigned long read_number(const char *text) {
  const char *hexadecimal = after("0x", text);
  unsigned long base = hexadecimal ? 16 : *text == '0' ? 8 : 10, number = 0;
  for (text = hexadecimal ? hexadecimal : text; *text && *text != ':'; text++)
    number = number * base + (*text <= '9' ? *text - '0' : (*text | 0x20) - 'a' + 10);
  return number;
}

static char *append_number(char *end, unsigned long number) {
  if (number >= 10) end = append_number(end, number / 10);
  return append(end, (char[]){'0' + number % 10, 0});
}

// Reads the tunable, and removes what `restart` added to the environment.
static void note_restart(void) {
  char **end = environment;
  for (; *end; end++)
    for (const char *at = after("GLIBC_TUNABLES=", *end); at && *at; at++)
      if (after(TUNABLE, at)) tunable = read_number(after(TUNABLE, at));
  const char *name = end - environment >= 2 ? after(RESTARTED, end[-1]) : 0;
  if (!name) return;
  system_call(SYS_prctl, PR_SET_NAME, (long)name, 0, 0);
  end[-1] = end[-2] = 0;
  // Sanitizers read /proc/self/environ, which still has it.
  if (!*environment || !after(LEAK_OPTIONS, *environment)) return;
  has_leak_options = true;
  for (char **entry = environment; *entry; entry++) entry[0] = entry[1];
}

// Valgrind would not follow the program, and a listing of libraries needs no TLS.
static bool must_not_restart(void) {
  for (const char *at = variable("LD_PRELOAD="); at && *at; at++)
    if (after("/vgpreload_core", at)) return true;
  return variable("LD_TRACE_LOADED_OBJECTS=");
}

// The size of a library's TLS, with room to align it. Any of it may have to be static, since that
// depends on how other objects refer to it.
static unsigned long tls_bytes(const char *path) {
  long file = system_call(SYS_open, (long)path, O_RDONLY | O_CLOEXEC, 0, 0);
  if (file < 0) return 0;
  Elf64_Ehdr header;
  Elf64_Phdr segments[32];
  long bytes = 0;
  if (system_call(SYS_pread64, file, (long)&header, sizeof header, 0) == sizeof header)
    bytes = system_call(SYS_pread64, file, (long)segments, sizeof segments, header.e_phoff);
  system_call(SYS_close, file, 0, 0, 0);
  for (long index = 0; index < bytes / (long)sizeof *segments && index < header.e_phnum; index++)
    if (segments[index].p_type == PT_TLS) return segments[index].p_memsz + segments[index].p_align;
  return 0;
}

// Returns if it fails. The loader then goes on, and says so if the room is really lacking.
static void restart(void) {
  // Linux takes at most 6 MiB of arguments and environment, counting the pointers.
  enum { LIMIT = 6 << 20 };
  struct {
    char words[LIMIT + sizeof LEAK_OPTIONS], *pointers[LIMIT / sizeof(char *) + 5];
    char program[PATH_MAX], setting[80], mark[sizeof RESTARTED + 16];
  } *new = (void *)system_call(SYS_mmap, 0, sizeof *new, PROT_READ | PROT_WRITE,
                               MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE);
  if ((long)new < 0) return;
  // Not argv, from which the loader removes its own words when it is run as a command.
  long file = system_call(SYS_open, (long)"/proc/self/cmdline", O_RDONLY | O_CLOEXEC, 0, 0);
  long bytes = 0, read;
  while ((read = system_call(SYS_read, file, (long)new->words + bytes, LIMIT - bytes, 0)) > 0)
    bytes += read;
  system_call(SYS_close, file, 0, 0, 0);
  if (read == 0) {
    char **next = new->pointers;
    for (long at = 0; at < bytes; at++)
      if (at == 0 || !new->words[at - 1]) *next++ = new->words + at;
    char **variables = ++next;
    if (has_leak_options) {
      const char *users = variable("LSAN_OPTIONS=");
      append(append(*next++ = new->words + bytes + 1, LEAK_OPTIONS), users ? users : "");
    }
    for (char **entry = environment; *entry; entry++) *next++ = *entry;
    // glibc reads every GLIBC_TUNABLES, so the user's can stay as it is.
    char *number = append(*next++ = new->setting, "GLIBC_TUNABLES=" TUNABLE);
    append_number(number, needed_bytes + tunable + MARGIN_BYTES);
    system_call(SYS_prctl, PR_GET_NAME, (long)append(*next = new->mark, RESTARTED), 0, 0);
    system_call(SYS_readlink, (long)"/proc/self/exe", (long)new->program, PATH_MAX - 1, 0);
    system_call(SYS_execve, (long)new->program, (long)new->pointers, (long)variables, 0);
    // The file has been deleted, or was never in a folder.
    system_call(SYS_execve, (long)"/proc/self/exe", (long)new->pointers, (long)variables, 0);
  }
  system_call(SYS_munmap, (long)new, sizeof *new, 0, 0);
}

unsigned la_objopen(struct link_map *object, Lmid_t namespace, uintptr_t *cookie) {
  // The program, the loader and the kernel's library come first, and have their room. davit's own
  // libraries use no static TLS.
  bool is_library = object->l_prev && !after("linux-vdso", object->l_name);
  if (!may_restart || !is_library || namespace != LM_ID_BASE) return 0;
  if (answer_name) *answer_name = 0;
  if (answer_name && after(answer, object->l_name)) return 0;
  needed_bytes += tls_bytes(object->l_name);
  const char *file = file_name(object->l_name);
  bool needs_leak_options = !has_leak_options && (after("libasan.", file) || after("liblsan.", file));
  has_leak_options |= needs_leak_options;
  if (needs_leak_options || needed_bytes > tunable + SPARE_BYTES) {
    restart();
    may_restart = false;
  }
  return 0;
}

// Constructors run once the first set of libraries is complete.
void la_activity(uintptr_t *cookie, unsigned activity) {
  if (activity == LA_ACT_CONSISTENT) may_restart = false;
}

// Starting

unsigned la_version(unsigned loaders) { return loaders < LAV_CURRENT ? loaders : LAV_CURRENT; }

// Scripts run the C library to read its version. With any audit library, the loader fails an
// assertion there, since only the program has TLS.
static void restart_unaudited(char **arguments) {
  for (char **entry = environment; *entry; entry++)
    if (after("LD_AUDIT=", *entry)) *entry = "LD_AUDIT=";
  system_call(SYS_execve, (long)"/proc/self/exe", (long)arguments, (long)environment, 0);
}

__attribute__((constructor)) static void start(int count, char **arguments, char **variables) {
  environment = variables;
  find_own_folder();
  if (answer_name && count && after("libc.so.", file_name(arguments[0])))
    restart_unaudited(arguments);
  note_restart();
  may_restart = !must_not_restart();
}

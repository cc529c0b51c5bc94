/* The host's standard services, for kernels: printf and streams, files, malloc, exit and host
 * calls. Each behaves as its namesake in the C library does. */
#ifndef DAVIT_SERVICES_H
#define DAVIT_SERVICES_H

#include "rpc.h"

/* A stream of the host; 0 if opening it failed. */
typedef uint64_t davit_file;
enum { DAVIT_STDIN = 1, DAVIT_STDOUT = 2, DAVIT_STDERR = 3 };

static inline void davit_rpc_send_string(davit_rpc_port *port, const char *text) {
  uint64_t bytes = DAVIT_PORT_ZERO(port);
  /* Volatile, or the compiler makes this a call to strlen, which a GPU lacks. */
  while (text && ((const volatile char *)text)[bytes++])
    ;
  davit_rpc_send_bytes(port, text, bytes);
}

/* davit_printf(format, arguments...) takes up to 16 arguments. Each travels as one word, since not
 * every device has variadic functions. */
#define davit_printf(...) davit_fprintf(DAVIT_STDOUT, __VA_ARGS__)
#define davit_fprintf(file, format, ...)                                                           \
  __extension__({                                                                                  \
    const uint64_t davit_words[] = {0 __VA_OPT__(DAVIT_SCAN16(DAVIT_WORDS_STEP(__VA_ARGS__)))};    \
    davit_print_words(file, format, davit_words + 1, sizeof davit_words / 8 - 1);                  \
  })
#define DAVIT_WORDS_STEP(head, ...) , DAVIT_WORD(head) __VA_OPT__(DAVIT_WORDS_NEXT DAVIT_CALL(__VA_ARGS__))
#define DAVIT_WORDS_NEXT() DAVIT_WORDS_STEP

static inline uint64_t davit_word_of_double(double value) {
  uint64_t bits;
  __builtin_memcpy(&bits, &value, sizeof bits);
  return bits;
}

#ifdef __cplusplus
template <typename T> static inline uint64_t davit_word(T value) { return (uint64_t)value; }
static inline uint64_t davit_word(float value) { return davit_word_of_double(value); }
static inline uint64_t davit_word(double value) { return davit_word_of_double(value); }
static inline uint64_t davit_word(long double value) { return davit_word_of_double(value); }
#define DAVIT_WORD(x) davit_word(x)
#else
#define DAVIT_IF_REAL(x, then, otherwise)                                                          \
  __builtin_choose_expr(__builtin_classify_type(x) == 8, then, otherwise)
#define DAVIT_WORD(x) DAVIT_IF_REAL(x, davit_word_of_double(DAVIT_IF_REAL(x, x, 0)), (uint64_t)(x))
#endif

static inline int davit_print_words(davit_file file, const char *format, const uint64_t *words,
                                    uint64_t count) {
  davit_rpc_port port = davit_rpc_open(DAVIT_RPC_PRINTF_STREAM);
  davit_rpc_packet reply;
  davit_rpc_send_words(&port, file, 0, 0);
  davit_rpc_send_string(&port, format);
  uint64_t bytes = davit_rpc_receive_word(&port);
  /* The host asks for a C struct of the arguments, in which an int takes four bytes. */
  uint32_t block[32] = {0}, used = 0, next = DAVIT_PORT_ZERO(&port);
  for (int in_conversion = 0, wide = 0; *format && next < count && next < 16; format++) {
    char c = *format;
    if (!in_conversion || c == '%') {
      in_conversion = !in_conversion && c == '%';
      wide = 0;
    } else if (c == '*') {
      block[used++] = (uint32_t)words[next++];
    } else if (c == 'l' || c == 'L' || c == 'j' || c == 'z' || c == 't') {
      wide = 1;
    } else if (c != 'h' && (c | 32) >= 'a' && (c | 32) <= 'z') {
      int is_int = c == 'd' || c == 'i' || c == 'u' || c == 'o' || (c | 32) == 'x' || (c | 32) == 'b';
      wide = c != 'c' && (wide || !is_int);
      used += wide & used;
      block[used++] = (uint32_t)words[next];
      if (wide)
        block[used++] = (uint32_t)(words[next] >> 32);
      next++;
      in_conversion = 0;
    }
  }
  davit_rpc_send_bytes(&port, block, bytes < sizeof block ? bytes : sizeof block);
  for (;;) {
    davit_rpc_receive(&port, &reply);
    if (!davit_port_any(port.lanes, reply.words[1] != 0))
      break;
    davit_rpc_send_string(&port, (const char *)reply.words[1]);
  }
  davit_rpc_close(&port);
  return (int)reply.words[0];
}

static inline uint64_t davit_fwrite(davit_file file, const void *data, uint64_t bytes) {
  davit_rpc_port port = davit_rpc_open(DAVIT_RPC_WRITE_STREAM);
  davit_rpc_send_words(&port, file, 0, 0);
  davit_rpc_send_bytes(&port, data, bytes);
  return davit_rpc_finish(&port);
}

static inline uint64_t davit_fread(davit_file file, void *data, uint64_t bytes) {
  davit_rpc_port port = davit_rpc_open(DAVIT_RPC_READ);
  davit_rpc_send_words(&port, bytes, file, 0);
  davit_rpc_receive_bytes(&port, data, bytes);
  return davit_rpc_finish(&port);
}

static inline char *davit_fgets(char *line, int room, davit_file file) {
  davit_rpc_port port = davit_rpc_open(DAVIT_RPC_FGETS);
  davit_rpc_send_words(&port, (uint64_t)room, file, 0);
  uint64_t bytes = davit_rpc_receive_bytes(&port, line, (uint64_t)room);
  davit_rpc_close(&port);
  return bytes ? line : (char *)0;
}

static inline davit_file davit_fopen(const char *path, const char *mode) {
  uint64_t letters = 0;
  for (int i = 0; i < 8 && mode[i]; i++)
    letters |= (uint64_t)(unsigned char)mode[i] << i * 8;
  davit_rpc_port port = davit_rpc_open(DAVIT_RPC_OPEN);
  davit_rpc_send_string(&port, path);
  davit_rpc_send_words(&port, letters, 0, 0);
  return davit_rpc_finish(&port);
}

static inline int davit_fclose(davit_file f) { return (int)davit_rpc_call(DAVIT_RPC_CLOSE, f, 0, 0); }
static inline int davit_fflush(davit_file f) { return (int)davit_rpc_call(DAVIT_RPC_FFLUSH, f, 0, 0); }
static inline int davit_feof(davit_file f) { return (int)davit_rpc_call(DAVIT_RPC_FEOF, f, 0, 0); }
static inline int davit_ferror(davit_file f) { return (int)davit_rpc_call(DAVIT_RPC_FERROR, f, 0, 0); }
static inline void davit_clearerr(davit_file f) { davit_rpc_call(DAVIT_RPC_CLEARERR, f, 0, 0); }
static inline long davit_ftell(davit_file f) { return (long)davit_rpc_call(DAVIT_RPC_FTELL, f, 0, 0); }

static inline int davit_fseek(davit_file file, long offset, int whence) {
  return (int)davit_rpc_call(DAVIT_RPC_FSEEK, file, (uint64_t)offset, (uint64_t)whence);
}

static inline int davit_ungetc(int c, davit_file file) {
  return (int)davit_rpc_call(DAVIT_RPC_UNGETC, (uint64_t)c, file, 0);
}

static inline int davit_rpc_call_with_string(uint32_t opcode, const char *text) {
  davit_rpc_port port = davit_rpc_open(opcode);
  davit_rpc_send_string(&port, text);
  return (int)davit_rpc_finish(&port);
}

static inline int davit_remove(const char *path) {
  return davit_rpc_call_with_string(DAVIT_RPC_REMOVE, path);
}

static inline int davit_system(const char *command) {
  return davit_rpc_call_with_string(DAVIT_RPC_SYSTEM, command);
}

static inline int davit_rename(const char *from, const char *to) {
  davit_rpc_port port = davit_rpc_open(DAVIT_RPC_RENAME);
  davit_rpc_send_string(&port, from);
  davit_rpc_send_string(&port, to);
  return (int)davit_rpc_finish(&port);
}

static inline DAVIT_GLOBAL void *davit_malloc(uint64_t bytes) {
  return (DAVIT_GLOBAL void *)davit_rpc_call(DAVIT_RPC_MALLOC, bytes, 0, 0);
}

static inline void davit_free(DAVIT_GLOBAL void *memory) {
  davit_rpc_port port = davit_rpc_open(DAVIT_RPC_FREE);
  davit_rpc_send_words(&port, (uint64_t)memory, 0, 0);
  /* Or else a later malloc, on another port, could be served first and find no memory. */
  davit_rpc_await(&port);
  davit_rpc_close(&port);
}

/* Calls the host's `uint64_t function(void *copy_of_data)`, given by its address. */
static inline uint64_t davit_host_call(uint64_t function, const void *data, uint64_t bytes) {
  davit_rpc_port port = davit_rpc_open(DAVIT_RPC_HOST_CALL);
  davit_rpc_send_bytes(&port, data, bytes);
  davit_rpc_send_words(&port, function, 0, 0);
  return davit_rpc_finish(&port);
}

/* The host never answers the last step, since the process ends. */
static inline void davit_rpc_end_process(uint32_t opcode, int status) {
  davit_rpc_port port = davit_rpc_open(opcode);
  davit_rpc_send_words(&port, 0, 0, 0);
  davit_rpc_receive_word(&port);
  davit_rpc_send_words(&port, (uint64_t)status, 0, 0);
  davit_rpc_finish(&port);
}

static inline void davit_exit(int status) { davit_rpc_end_process(DAVIT_RPC_EXIT, status); }
static inline void davit_abort(void) { davit_rpc_end_process(DAVIT_RPC_ABORT, 0); }

#endif

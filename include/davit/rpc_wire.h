/* What both sides of an RPC agree on: LLVM's wire format and opcodes. */
#ifndef DAVIT_RPC_WIRE_H
#define DAVIT_RPC_WIRE_H

#include <stdint.h>

/* What one lane sends or receives in one step. */
typedef struct davit_rpc_packet {
  uint64_t words[8];
} davit_rpc_packet;

typedef struct davit_rpc_header {
  uint64_t lanes;
  uint32_t opcode;
} davit_rpc_header;

/* The standard services. A program's own opcodes avoid the top bytes 0x63 and 0x6f. */
enum {
  DAVIT_RPC_NOOP = 0x63000000,
  DAVIT_RPC_EXIT,
  DAVIT_RPC_WRITE_STDOUT,
  DAVIT_RPC_WRITE_STDERR,
  DAVIT_RPC_WRITE_STREAM,
  DAVIT_RPC_WRITE_LINE,
  DAVIT_RPC_READ,
  DAVIT_RPC_FGETS,
  DAVIT_RPC_OPEN,
  DAVIT_RPC_CLOSE,
  DAVIT_RPC_MALLOC,
  DAVIT_RPC_FREE,
  DAVIT_RPC_HOST_CALL,
  DAVIT_RPC_ABORT,
  DAVIT_RPC_FEOF,
  DAVIT_RPC_FERROR,
  DAVIT_RPC_CLEARERR,
  DAVIT_RPC_FSEEK,
  DAVIT_RPC_FTELL,
  DAVIT_RPC_FFLUSH,
  DAVIT_RPC_UNGETC,
  DAVIT_RPC_PRINTF_STDOUT,
  DAVIT_RPC_PRINTF_STDERR,
  DAVIT_RPC_PRINTF_STREAM,
  DAVIT_RPC_PRINTF_STDOUT_PACKED,
  DAVIT_RPC_PRINTF_STDERR_PACKED,
  DAVIT_RPC_PRINTF_STREAM_PACKED,
  DAVIT_RPC_REMOVE,
  DAVIT_RPC_RENAME,
  DAVIT_RPC_SYSTEM,
  DAVIT_RPC_OFFLOAD_HOST_CALL = 0x6f000000
};

#endif

/* Kernels that call the host. */
#include <davit/services.h>

DAVIT_KERNEL(ask, (uint32_t, opcode), (DAVIT_GLOBAL uint64_t *, answers)) {
  answers[davit_global_id(0)] = davit_rpc_call(opcode, davit_global_id(0), 0, 0);
}

/* Work-item i sends the first 25 i bytes of its row of 256, and receives a stream over them. */
DAVIT_KERNEL(exchange, (uint32_t, opcode), (DAVIT_GLOBAL char *, rows)) {
  char *row = (char *)rows + 256 * davit_global_id(0);
  davit_rpc_port port = davit_rpc_open(opcode);
  davit_rpc_send_bytes(&port, row, 25 * davit_global_id(0));
  davit_rpc_receive_bytes(&port, row, 256);
  davit_rpc_close(&port);
}

/* Prints to a new file, and reads it back. */
DAVIT_KERNEL(print_to_file, (DAVIT_GLOBAL char *, path), (DAVIT_GLOBAL char *, text)) {
  davit_file file = davit_fopen((char *)path, "w+");
  if (!file)
    return;
  davit_fprintf(file, "%d %s %lu %c|", -7, "seven", UINT64_C(1) << 40, 'x');
  davit_fwrite(file, "end", 3);
  davit_fseek(file, 0, 0);
  davit_fread(file, (char *)text, 63);
  davit_fclose(file);
}

DAVIT_KERNEL(use_heap, (uint64_t, host_function), (DAVIT_GLOBAL uint64_t *, out)) {
  DAVIT_GLOBAL uint64_t *cell = (DAVIT_GLOBAL uint64_t *)davit_malloc(sizeof *cell);
  if (!cell)
    return;
  *cell = davit_global_id(0);
  out[davit_global_id(0)] = davit_host_call(host_function, (void *)cell, sizeof *cell);
  davit_free(cell);
}

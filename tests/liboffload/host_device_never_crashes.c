// OffloadAPI.h: every call returns a result, so on the host device each one succeeds or gives an error code.
#include "common.h"
#include <sys/wait.h>
#include <unistd.h>
static int crashed;
#define TRY(call) do { int s; if (!fork()) { start(); (void)(call); _Exit(0); } \
  wait(&s); if (s) crashed++, fprintf(stderr, "crashed: %.14s; ", #call); } while (0)
int main(void) {
  static char page[4096];
  void *m;
  ol_queue_handle_t q;
  ol_program_handle_t p;
  TRY(olCreateQueue(host, &q));
  TRY(olMemAlloc(host, OL_ALLOC_TYPE_HOST, 64, &m));
  TRY(olCreateProgram(host, page, sizeof page, &p));
  TRY(olMemRegister(host, page, sizeof page, 0, &m));
  TRY(olMemFill(NULL, page, 1, "x", 8));
  CHECK(!crashed);
}

// Fails with a file still in its buffer, while another thread holds standard input.
#include <pthread.h>
#include <stdio.h>

static void *hold(void *stream) {
  flockfile(stream);
  return NULL;
}

int main(void) {
  pthread_t holder;
  pthread_create(&holder, NULL, hold, stdin);
  pthread_join(holder, NULL);
  fputs("logged", fopen("log", "w"));
  puts("started");
  int absent = 0;
#pragma omp target map(present, to : absent)
  absent++;
}

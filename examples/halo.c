/* Heat spreading over a plate. Each MPI rank keeps a band of rows on its device, and trades the
 * edge rows with its neighbours. Rank 0 checks the result against a serial run on the host.
 *
 *     OMPI_CC="davit cc" mpicc -O2 -g examples/halo.c -o halo
 *     mpirun -n 4 davit run --bind-device ./halo
 */
#include <mpi.h>
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>

enum { ROWS = 203, COLUMNS = 128, STEPS = 100 };

/* Rows 1 to ROWS change. Rows 0 and ROWS + 1, and the outer columns, keep their first values. */
static double *initial_rows(int first, int count) {
  double *plate = malloc(sizeof *plate * count * COLUMNS);
  if (!plate) MPI_Abort(MPI_COMM_WORLD, 1);
  for (int i = 0; i < count * COLUMNS; i++) plate[i] = (first * COLUMNS + i) * 37 % 101;
  return plate;
}

#pragma omp begin declare target
static double relaxed(const double *at) {
  return 0.25 * (at[-1] + at[1] + at[-COLUMNS] + at[COLUMNS]);
}
#pragma omp end declare target

/* Sends one row of the device's band, and receives another into it. */
static void trade(double *band, int sent, int to, int received, int from) {
  double *out = band + sent * COLUMNS, *in = band + received * COLUMNS;
#pragma omp target update from(out[0 : COLUMNS]) if (to != MPI_PROC_NULL)
  MPI_Sendrecv(out, COLUMNS, MPI_DOUBLE, to, 0, in, COLUMNS, MPI_DOUBLE, from, 0, MPI_COMM_WORLD,
               MPI_STATUS_IGNORE);
#pragma omp target update to(in[0 : COLUMNS]) if (from != MPI_PROC_NULL)
}

static void step(const double *now, double *next, int rows) {
  int cells = (rows + 2) * COLUMNS;
#pragma omp target teams distribute parallel for map(present, alloc : now[0 : cells], next[0 : cells])
  for (int row = 1; row <= rows; row++)
    for (int at = row * COLUMNS + 1; at < (row + 1) * COLUMNS - 1; at++) next[at] = relaxed(now + at);
}

static int cells_unlike_serial(const double *inner_rows) {
  double *plates[] = {initial_rows(0, ROWS + 2), initial_rows(0, ROWS + 2)};
  for (int time = 0; time < STEPS; time++)
    for (int row = 1; row <= ROWS; row++)
      for (int at = row * COLUMNS + 1; at < (row + 1) * COLUMNS - 1; at++)
        plates[(time + 1) % 2][at] = relaxed(plates[time % 2] + at);
  int wrong = 0;
  for (int i = 0; i < ROWS * COLUMNS; i++) wrong += inner_rows[i] != plates[STEPS % 2][COLUMNS + i];
  free(plates[0]);
  free(plates[1]);
  return wrong;
}

int main(int argc, char **argv) {
  int rank, ranks, level;
  MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &level);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  if (ranks > ROWS) {
    fprintf(stderr, "halo: there are more ranks than the %d rows\n", ROWS);
    MPI_Abort(MPI_COMM_WORLD, 1);
  }
  int counts[ROWS], offsets[ROWS];
  for (int r = 0; r < ranks; r++) {
    offsets[r] = ROWS * r / ranks * COLUMNS;
    counts[r] = ROWS * (r + 1) / ranks * COLUMNS - offsets[r];
  }
  int first = offsets[rank] / COLUMNS, rows = counts[rank] / COLUMNS, cells = (rows + 2) * COLUMNS;
  int above = rank > 0 ? rank - 1 : MPI_PROC_NULL, below = rank + 1 < ranks ? rank + 1 : MPI_PROC_NULL;
  printf("rank %d has %d rows on device %d\n", rank, rows, omp_get_default_device());

  double *even = initial_rows(first, rows + 2), *odd = initial_rows(first, rows + 2);
#pragma omp target data map(tofrom : even[0 : cells], odd[0 : cells])
  for (int time = 0; time < STEPS; time++) {
    double *now = time % 2 ? odd : even, *next = time % 2 ? even : odd;
    trade(now, 1, above, rows + 1, below);
    trade(now, rows, below, 0, above);
    step(now, next, rows);
  }

  static double plate[ROWS * COLUMNS];
  MPI_Gatherv((STEPS % 2 ? odd : even) + COLUMNS, counts[rank], MPI_DOUBLE, plate, counts, offsets,
              MPI_DOUBLE, 0, MPI_COMM_WORLD);
  int wrong = rank == 0 ? cells_unlike_serial(plate) : 0;
  if (rank == 0) printf("%d of %d cells differ from the serial answer\n", wrong, ROWS * COLUMNS);
  free(even);
  free(odd);
  MPI_Finalize();
  return wrong != 0;
}

! Fortran's teams have the same runtime as C's: ordered loops, tasks, locks and a shape for a GPU.
program constructs
  use omp_lib
  implicit none
  integer :: i, next, order(50), total, ran(0:255, 0:63)
  integer(omp_lock_kind) :: lock
  next = 0
  total = 0
  !$omp target map(next, order)
  !$omp parallel num_threads(7)
  !$omp do ordered
  do i = 1, 50
    !$omp ordered
    next = next + 1
    order(next) = i
    !$omp end ordered
  end do
  !$omp end parallel
  !$omp end target
  !$omp target map(total, lock)
  call omp_init_lock(lock)
  !$omp parallel num_threads(7)
  !$omp single
  !$omp task shared(total)
  total = 100
  !$omp end task
  !$omp taskwait
  !$omp task shared(total)
  total = 2 * total
  !$omp end task
  !$omp end single
  call omp_set_lock(lock)
  total = total + 1
  call omp_unset_lock(lock)
  !$omp end parallel
  !$omp end target
  if (total /= 207 .or. any(order /= [(i, i = 1, 50)])) error stop 1
  ran = 0
  !$omp target teams num_teams(64) thread_limit(256) map(ran)
  !$omp parallel
  !$omp barrier
  ran(omp_get_thread_num(), omp_get_team_num()) = omp_get_num_threads()
  !$omp end parallel
  !$omp end target teams
  if (any(ran /= 256)) error stop 2
  total = 0
  !$omp target teams num_teams(100000) reduction(+: total)
  total = total + 1
  !$omp end target teams
  if (total /= 100000) error stop 3
end program

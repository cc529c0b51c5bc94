! A worksharing loop ends in a barrier; thread_limit holds; each team has its own control variables.
program barriers
  use omp_lib
  implicit none
  integer :: total, i, done(3), threads(8), before(8)
  real(8) :: start
  done = 0
  !$omp target map(total, done)
  !$omp parallel num_threads(3) private(start)
  !$omp do
  do i = 1, 3
    start = omp_get_wtime()
    do while (i == 3 .and. omp_get_wtime() < start + 0.05)
    end do
    done(i) = i
  end do
  !$omp master
  total = done(1) + done(2) + done(3)
  !$omp end master
  !$omp end parallel
  !$omp end target
  if (total /= 6) error stop 1
  !$omp target teams num_teams(8) thread_limit(3) map(threads, before)
  before(omp_get_team_num() + 1) = omp_get_max_threads()
  call omp_set_num_threads(777)
  !$omp parallel num_threads(5)
  if (omp_get_thread_num() == 0) threads(omp_get_team_num() + 1) = omp_get_num_threads()
  !$omp end parallel
  !$omp end target teams
  if (any(threads /= 3) .or. any(before == 777)) error stop 2
end program

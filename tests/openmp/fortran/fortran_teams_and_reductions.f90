! Teams are as many as asked, share a loop in contiguous parts, and add up their reductions.
program teams
  use omp_lib
  implicit none
  integer :: i, total, team(12), count(12), thread(1000), threads(1000)
  total = 0
  !$omp target teams distribute parallel do num_teams(5) reduction(+: total)
  do i = 1, 1000
    total = total + i
  end do
  if (total /= 500500) error stop 1
  !$omp target teams distribute num_teams(4) reduction(+: total) map(from: team, count)
  do i = 1, 12
    team(i) = omp_get_team_num()
    count(i) = omp_get_num_teams()
    total = total + 1
  end do
  if (total /= 500512 .or. any(count /= 4) .or. any(team /= [0, 0, 0, 1, 1, 1, 2, 2, 2, 3, 3, 3])) error stop 2
  !$omp target teams distribute parallel do num_threads(2) map(from: thread, threads)
  do i = 1, 1000
    thread(i) = omp_get_thread_num()
    threads(i) = omp_get_num_threads()
  end do
  if (any(threads /= 2) .or. any(thread(:500) /= 0) .or. any(thread(501:) /= 1)) error stop 3
  !$omp target teams distribute parallel do num_teams(3) thread_limit(2) num_threads(7) map(from: team, count)
  do i = 1, 12
    team(i) = omp_get_team_num()
    count(i) = omp_get_num_threads()
  end do
  if (any(count /= 2) .or. any(team /= [0, 0, 0, 0, 1, 1, 1, 1, 2, 2, 2, 2])) error stop 4
end program

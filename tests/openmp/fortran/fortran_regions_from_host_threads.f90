! Regions that host threads launch run on their devices, each with teams and threads of its own.
! Compilers: 22 or later. flang 21 has no `device` clause.
program nested
  use omp_lib
  implicit none
  integer :: right(0:2)
  right = 0
  !$omp parallel num_threads(3)
  call launch(omp_get_thread_num(), right(omp_get_thread_num()))
  !$omp end parallel
  if (any(right /= 100)) error stop 1
contains
  subroutine launch(device, right)
    integer, value :: device
    integer :: right, i
    !$omp target teams distribute parallel do device(device) num_teams(3) num_threads(2) reduction(+: right)
    do i = 1, 100
      if (omp_get_device_num() == device .and. .not. omp_is_initial_device() .and. omp_get_num_threads() == 2) &
        right = right + 1
    end do
  end subroutine
end program

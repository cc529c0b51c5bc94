! Fortran's loops, reductions and private arrays.
program main
  implicit none
  integer, parameter :: n = 300
  real(8), allocatable :: u(:, :), v(:, :)
  real(8) :: total, work(3)
  integer :: i, j, k, counted
  allocate(u(n, 4), v(n, 4), source=1d0)
  total = 0
  counted = 0
  !$omp target data map(to: u) map(alloc: v)
  !$omp target teams distribute parallel do collapse(2) private(work, k)
  do j = 1, 4
    do i = 1, n
      do k = 1, 3
        work(k) = u(i, j) * k
      end do
      v(i, j) = work(mod(i, 3) + 1) / (mod(i, 3) + 1)
    end do
  end do
  !$omp target teams distribute parallel do reduction(+: total)
  do i = 1, n
    total = total + v(i, 2)
  end do
  !$omp target parallel do map(tofrom: counted)
  do i = 1, n
    !$omp atomic
    counted = counted + 1
  end do
  !$omp target teams distribute
  do j = 1, 4
    !$omp parallel do
    do i = 1, n
      v(i, j) = 0
    end do
  end do
  !$omp end target data
  if (total /= n .or. counted /= n) stop 1
end program

! error out-of-bounds next
subroutine step(old, next, n)
  integer :: n, i
  real(8) :: old(n), next(n)
#ifdef FIXED
#define LAST n
#else
#define LAST n + 1
#endif
  !$omp target teams distribute parallel do
  do i = 1, LAST
    next(i) = old(min(i, n)) + 1 ! AT
  end do
end subroutine

program main
  real(8) :: a(500), b(500)
  a = 1
  call step(a, b, 500)
end program

! An update of a derived type moves the components that are mapped, and no other.
program partly_mapped
  implicit none
  type :: plain
    integer :: a, between, b, after
  end type
  type :: deep
    integer :: a
    integer, allocatable :: values(:)
    integer :: b
  end type
  type(plain) :: s
  type(deep) :: d

  s = plain(1, 2, 3, 4)
  !$omp target enter data map(to: s%a, s%b)
  s = plain(9, 9, 9, 9)
  !$omp target update from(s)
  if (any([s%a, s%between, s%b, s%after] /= [1, 9, 3, 9])) stop 1

  d = deep(1, [2, 3], 4)
  !$omp target enter data map(alloc: d, d%values)
  !$omp target update to(d%a, d%b)
  d%a = 0
  d%b = 0
  !$omp target exit data map(from: d)
  if (d%a /= 1 .or. d%b /= 4) stop 2
end program

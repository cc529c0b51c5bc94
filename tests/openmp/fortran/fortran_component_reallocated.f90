! An allocatable component that is mapped, unmapped, reallocated and mapped again round-trips at its new size.
program reallocated
  implicit none
  type :: box
    integer, allocatable :: v(:)
  end type
  type(box) :: b
  integer :: n
  do n = 2, 5
    allocate(b%v(n), source=n)
    !$omp target enter data map(to: b%v)
    b%v = 0
    !$omp target exit data map(from: b%v)
    if (size(b%v) /= n .or. any(b%v /= n)) stop 1
    deallocate(b%v)
  end do
end program

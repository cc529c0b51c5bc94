! Allocatables, pointers and components keep their bounds on the device, and the host's descriptors survive.
program descriptors
  implicit none
  type :: box
    integer :: tag
    real(8), allocatable :: v(:, :)
  end type
  type(box) :: b
  integer, target :: store(20)
  integer, pointer :: p(:)
  integer, allocatable :: never(:), a(:)
  integer :: round, low
  logical :: is_allocated
  store = 1
  do round = 1, 3
    allocate(b%v(-1:round, 2), source=1d0)
    allocate(a(round:9), source=round)
    p(5:) => store(round * 4:round * 4 + 2)
    !$omp target data map(tofrom: b, b%v, p) map(to: a)
    a = 0
    !$omp target map(from: low, is_allocated) map(never)
    b%v(round, 2) = a(9) + 10
    b%tag = size(b%v)
    p(7) = lbound(a, 1) + 1
    low = lbound(p, 1)
    is_allocated = allocated(never)
    !$omp end target
    !$omp end target data
    if (b%v(round, 2) /= round + 10 .or. b%tag /= 2 * (round + 2) .or. lbound(b%v, 1) /= -1) error stop 1
    if (store(round * 4 + 2) /= round + 1 .or. low /= 5 .or. is_allocated) error stop 2
    if (.not. associated(p, store(round * 4:round * 4 + 2))) error stop 3
    deallocate(b%v, a)
  end do
end program

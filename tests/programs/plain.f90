! Values of every plain kind.
module store
  implicit none
  type :: cell
    integer :: id = 3
    real :: corner(2) = [0.5, 1.5]
    real(8), allocatable :: field(:)
  end type
  integer :: steps = 12
  real(8), allocatable :: shared(:, :)
contains
  subroutine visit(slice, explicit, n)
    integer, intent(in) :: n
    real(8), intent(in) :: slice(:), explicit(n)
    steps = steps + int(sum(explicit)) ! INSIDE
  end subroutine
end module

program plain
  use store
  implicit none
  integer :: rank = 2, table(2, 0:2), zeros(20), i
  integer(1) :: tiny = -3
  integer(8) :: big = 5000000000_8
  real :: third = 1.0 / 3
  complex(8) :: wave = (1.5d0, -2d0)
  logical :: yes = .true., no = .false.
  character(len=6) :: word = 'ab'
  real(8), allocatable :: line(:), never(:)
  type(cell) :: one, pair(2)
  table = reshape([(i, i = 1, 6)], [2, 3])
  zeros = 0
  allocate(line(-1:4), shared(2, 2), one%field(2))
  line = [1, 2, 3, 4, 5, 6]
  shared = 0.25
  one%field = 7
  call visit(line(::2), line, 2) ! PLAIN
  if (command_argument_count() > 0) print *, rank, tiny, big, third, wave, yes, no, word, allocated(never), pair%id
end program

! Modules, derived types and allocatable arrays, on ranks of MPI.
module physics
  implicit none
  type :: particle
    integer :: id
    real(8) :: mass
  end type
  integer :: steps = 12
contains
  subroutine scale(values, factor)
    real(8), intent(inout) :: values(:)
    real(8), intent(in) :: factor
    values = values * factor ! SCALE
  end subroutine
end module

program fields
  use mpi
  use physics
  implicit none
  integer :: rank, error, i
  integer :: table(2, 3)
  real(8), allocatable :: line(:), never(:), wide(:, :)
  type(particle) :: one
  call MPI_Init(error) ! START
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
  table = reshape([(i, i = 1, 6)], [2, 3])
  allocate(line(-1:2), wide(0:149, 100))
  line = [1, 2, 3, 4]
  wide = reshape([(i, i = 1, 15000)], [150, 100])
  one = particle(rank, 2.5d0)
  call scale(line, 2d0) ! FILLED
  if (command_argument_count() > 0) line(rank + 2) = 0 ! BOUNDS
  if (allocated(never)) deallocate(never)
  call MPI_Finalize(error)
end program

! Cases as in stuck.c, for each binding: built with -DF08, with -DHEADER, or with neither.
program stuck
#if defined(F08)
  use mpi_f08
#elif !defined(HEADER)
  use mpi
#endif
  use omp_lib
  implicit none
#if defined(HEADER)
  include 'mpif.h'
#endif
#if defined(F08)
  type(MPI_Comm) :: row
  type(MPI_Request) :: requests(2)
#else
  integer :: row, requests(2)
#endif
  character(len=32) :: chosen
  integer :: rank, peer, number, total, error
  integer(omp_lock_kind), save :: guard
  logical :: is_open

  call get_command_argument(1, chosen)
  call MPI_Init_thread(MPI_THREAD_FUNNELED, number, error)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
  peer = ieor(rank, 1)
  select case (chosen)
  case ('receives')
    if (rank < 2) call MPI_Recv(number, 1, MPI_INTEGER, peer, 7, MPI_COMM_WORLD, MPI_STATUS_IGNORE, error) ! TAKE
  case ('wait-all')
    call MPI_Comm_split(MPI_COMM_WORLD, rank / 2, rank, row, error) ! SPLIT
    call MPI_Comm_set_name(row, 'row', error)
    call MPI_Irecv(number, 1, MPI_INTEGER, mod(peer, 2), 1, row, requests(1), error)
    call MPI_Isend(rank, 1, MPI_INTEGER, mod(peer, 2), 1 + rank / 2, row, requests(2), error)
    call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE, error) ! ALL
  case ('kind')
    if (rank == 3) call MPI_Barrier(MPI_COMM_WORLD, error) ! MEET
  case ('relocks')
    call omp_init_lock(guard)
    call omp_set_lock(guard)
    if (rank == 0) call omp_set_lock(guard) ! SET
  case ('slow')
    is_open = rank /= 1
    do while (.not. is_open); call sleep(1); inquire(file='gate', exist=is_open); end do ! DOZE
  end select
  call MPI_Allreduce(rank, total, 1, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, error) ! SUM
  call MPI_Finalize(error)
end program

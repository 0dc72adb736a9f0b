// Rank 1 fails in the way that its argument names, while the others wait for it.
#include <mpi.h>

#include <cassert>
#include <cstdlib>
#include <cstring>
#include <string>
#include <thread>
#include <vector>

static void fail(const std::string &how, int *nowhere)
{
    if (how == "segv") *nowhere = 1; // SEGV
    if (how == "library") std::memset(nowhere, 0, how.size()); // LIBRARY
    if (how == "abort") std::abort(); // ABORT
    assert(how != "assert"); // ASSERT
    if (how == "throw") std::vector<int>().at(3); // THROW
    if (how == "mpi_abort") MPI_Abort(MPI_COMM_WORLD, 7); // MPI_ABORT
    if (how == "bad_rank") MPI_Send(&nowhere, 1, MPI_INT, 99, 0, MPI_COMM_WORLD); // BAD_RANK
    if (how == "exit") std::exit(4); // EXIT
    if (how == "leave") std::exit(0); // LEAVE
}

int main(int argc, char **argv)
{
    int rank;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Barrier(MPI_COMM_WORLD);
    const std::string manner = argc > 2 ? argv[2] : "";
    if (manner == "handled") MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    if (rank == 1 && manner == "in-thread") std::thread(fail, argv[1], nullptr).join();
    if (rank == 1) fail(argv[1], nullptr);
    MPI_Barrier(MPI_COMM_WORLD); // WAIT
    MPI_Finalize();
}

/* A profiling tool, in the manner of Darshan: it counts sends, and uses MPI itself. */
#include <mpi.h>
#include <stdio.h>
#include <unistd.h>

static int sends;

int MPI_Init_thread(int *argc, char ***argv, int wanted, int *given)
{
    int result = PMPI_Init_thread(argc, argv, wanted, given);
    PMPI_Bcast(&sends, 1, MPI_INT, 0, MPI_COMM_WORLD);
    return result;
}

int MPI_Send(const void *data, int count, MPI_Datatype kind, int peer, int tag, MPI_Comm comm)
{
    printf("send %d\n", ++sends), fflush(stdout);
    return PMPI_Send(data, count, kind, peer, tag, comm);
}

int MPI_Finalize(void)
{
    int rank;
    PMPI_Comm_rank(MPI_COMM_WORLD, &rank);
    /* Its report is slow to write. */
    while (rank == 0 && access("gate", F_OK)) usleep(10000);
    PMPI_Barrier(MPI_COMM_WORLD);
    return PMPI_Finalize();
}

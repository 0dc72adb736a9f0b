/* A profiling tool, in the manner of Darshan: it counts sends, and uses MPI itself. */
#include <mpi.h>
#include <stdio.h>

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

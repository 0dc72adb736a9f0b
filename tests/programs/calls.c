/* Makes each point-to-point call a thousand times, on one rank, in a function whose instructions can be counted. */
#include <mpi.h>

static int out, in;
static MPI_Comm comm;
static MPI_Request request;

static void Irecv(void) { MPI_Irecv(&in, 1, MPI_INT, 0, 7, comm, &request); }
static void Send(void) { MPI_Send(&out, 1, MPI_INT, 0, 7, comm); }
static void Wait(void) { MPI_Wait(&request, MPI_STATUS_IGNORE); }
static void Isend(void) { MPI_Isend(&out, 1, MPI_INT, 0, 7, comm, &request); }
static void Recv(void) { MPI_Recv(&in, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, comm, MPI_STATUS_IGNORE); }
static void Test(void) { MPI_Test(&request, &in, MPI_STATUS_IGNORE); }
static void Sendrecv(void) { MPI_Sendrecv(&out, 1, MPI_INT, 0, 7, &in, 1, MPI_INT, 0, 7, comm, MPI_STATUS_IGNORE); }

static void all(void) { Irecv(), Send(), Wait(), Isend(), Recv(), Test(), Sendrecv(); }
static void counted(void) { for (int turn = 0; turn < 1000; turn++) all(); }

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Comm_split(MPI_COMM_WORLD, 0, 0, &comm);
    all(), counted();
    return MPI_Finalize();
}

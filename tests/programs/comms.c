/* Makes and frees communicators, in phases that a test steps through. With a number, it makes and frees so many. */
#include <mpi.h>
#include <stdlib.h>
#include <unistd.h>

/* Into another step of the timeline. */
static void later(void) { usleep(250000); }

int main(int argc, char **argv)
{
    int rank;
    MPI_Comm column, copy;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_split(MPI_COMM_WORLD, rank % 2, 0, &column); /* SPLIT */
    MPI_Comm_set_name(column, rank % 2 ? "odd" : "<even>");
    MPI_Comm_dup(column, &copy); /* COPY */
    later(); /* MADE */
    MPI_Comm_free(&copy);
    later();
    for (int turn = 0; turn < (argc > 1 ? atoi(argv[1]) : 0); turn++) MPI_Comm_dup(MPI_COMM_SELF, &copy), MPI_Comm_free(&copy);
    later(); /* CHURNED */
    MPI_Comm_free(&column);
    return MPI_Finalize(); /* END */
}

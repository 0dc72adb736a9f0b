/* One rank keeps the others waiting, in the way that the argument names, until a test lets it go. */
#include <fcntl.h>
#include <mpi.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

static char block[1 << 20];

static void spin(void) { for (volatile long turn = 1; turn % 300000000 || access("gate", F_OK); turn++) {} } /* SPIN */

static void advance(void)
{
    while (access("gate", F_OK)) {
        usleep(70000);
        usleep(70000);
        usleep(70000);
    }
}

int main(int argc, char **argv)
{
    int rank, size, total, is_whole = 1;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    const char *way = rank == size - 2 ? argv[1] : "";
    int fifo = open("fifo", O_RDWR);
    MPI_Barrier(MPI_COMM_WORLD);
    printf("rank %d waits\n", rank), fflush(stdout);
    if (!strcmp(way, "read")) is_whole = read(fifo, block, 1) == 1; /* READ */
    if (!strcmp(way, "write")) is_whole = write(fifo, block, sizeof block) == sizeof block; /* WRITE */
    if (!strcmp(way, "socket")) {
        int pair[2];
        socketpair(AF_UNIX, SOCK_STREAM, 0, pair), setsockopt(pair[0], SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){100}, sizeof(struct timeval));
        if (!fork()) advance(), _exit(write(pair[1], block, 1));
        is_whole = read(pair[0], block, 1) == 1;
    }
    if (!strcmp(way, "kernel") && !vfork()) advance(), _exit(0);
    if (!strcmp(way, "receive")) MPI_Recv(&total, 1, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    if (!strcmp(way, "spin")) spin();
    if (!strcmp(way, "advance")) advance();
    MPI_Allreduce(&rank, &total, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD); /* SUM */
    return MPI_Finalize() || !is_whole;
}

// Every rank dumps core: rank 2 by a fault in a thread, the others by abort.
#include <cmath>
#include <cstdlib>
#include <map>
#include <mpi.h>
#include <string>
#include <thread>
#include <vector>

static thread_local int own;

static void work(int rank, int *target) {
    const char *label = "in the program's file";
    std::map<int, std::string> table = {{1, "one"}};
    std::vector<double> field(10, 1.0);
    own = 7;
    if (rank == 2) field[9] = NAN;
    *target = 1; // FAULT
    std::abort(); // ABORT
}

int main(int count, char **words) {
    int rank;
    MPI_Init(&count, &words);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Finalize();
    if (rank == 2) std::thread(work, rank, nullptr).join();
    work(rank, &count); // CALL
}

/* What a job may do while nobody watches. The argument says what; most of it is rank 1's doing. */
#include <mpi.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/personality.h>
#include <sys/stat.h>
#include <unistd.h>

static sigjmp_buf back;
static char *page;
static int rank;

static void unprotect(int signal) { mprotect(page, 4096, PROT_WRITE); }
static void jump(int signal) { siglongjmp(back, 1); }
static void give_up(int signal) { exit(3); }
static void abort_all(int signal) { MPI_Abort(MPI_COMM_WORLD, 9); }
static void save(int signal) { _exit(write(1, "saved\n", 6) == 6 ? 42 : 1); }

static void survive(void) {
    page = mmap(0, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    signal(SIGSEGV, unprotect);
    *page = 1;
    int all[] = {SIGSEGV, SIGTRAP, SIGABRT, SIGUSR1};
    for (int i = 0; i < 4; i++) {
        signal(all[i], jump);
        if (!sigsetjmp(back, 1)) raise(all[i]);
    }
    signal(SIGBUS, SIG_IGN);
    raise(SIGBUS);
}

static int deeper(int depth) { return deeper(depth + 1) + 1; } /* DEEPER */

static void store(double *field, int cell, const char *label) {
    double weight = 0.25 * cell;
    char copy[64], *token = getenv("TOKEN");
    snprintf(copy, sizeof copy, "key=%s", token);
    field[cell] = weight; /* STORE */
}

int main(int count, char **words) {
    double field[8], sum = 0;
    struct stat out;
    MPI_Init(&count, &words);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
#define IS(way) !strcmp(words[1], way)
    if (IS("survive")) survive();
    if (IS("exit-in-handler")) survive(), signal(SIGSEGV, give_up);
    if (IS("abort-in-handler")) signal(SIGSEGV, abort_all);
    if (IS("save")) signal(SIGTERM, save);
    fstat(1, &out);
    printf("rank %d waits: random %d, file %d\n", rank, !(personality(0xffffffff) & ADDR_NO_RANDOMIZE), S_ISREG(out.st_mode));
    fflush(stdout);
    while (count > 2 && rank == 1 && access(words[2], F_OK)) usleep(10000); /* GATE */
    for (int step = 0; step < 3; step++) store(field, step, "fine"); /* STEP */
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 1 && IS("overflow")) deeper(0);
    if (rank == 1 && IS("killed")) raise(SIGKILL); /* KILLED */
    if (rank == 1 && IS("nan")) sum = sum / sum; /* NAN */
    if (rank == 1 && (IS("crash") || strstr(words[1], "handler"))) store(0, 6, "</script><b>\033[2J"); /* CALL */
    if (rank < 2 && IS("deadlock")) MPI_Recv(field, 1, MPI_INT, 1 - rank, 7, MPI_COMM_WORLD, MPI_STATUS_IGNORE); /* RECEIVE */
    MPI_Barrier(MPI_COMM_WORLD); /* WAIT */
    printf("rank %d is done\n", rank);
    MPI_Finalize();
    return IS("survive") ? 5 : 0;
}

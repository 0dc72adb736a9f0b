/* Jobs of four ranks that hang, or only seem to. The argument names a case; verdicts.txt has what dbg must say of each. */
#include <mpi.h>
#include <omp.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD
#define NO MPI_STATUS_IGNORE
#define CASE(name) if (!strcmp(chosen, name))
enum { LARGE = 1 << 20 };

static const char *chosen;
static int rank, value, *large;
static MPI_Request requests[4];
static MPI_Comm comm, other;
static pthread_t helper;
static pthread_mutex_t first = PTHREAD_MUTEX_INITIALIZER, second = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t never = PTHREAD_COND_INITIALIZER;
static pthread_barrier_t both;
static omp_lock_t left, right;

static void take(int from, int tag, MPI_Comm on) { MPI_Recv(&value, 1, MPI_INT, from, tag, on, NO); } /* TAKE */
static void give(int to, int tag, MPI_Comm on) { MPI_Send(&rank, 1, MPI_INT, to, tag, on); }
static void post(int from, int tag, int turn) { MPI_Irecv(large + turn, 1, MPI_INT, from, tag, WORLD, requests + turn); }
static void meet(MPI_Comm on) { MPI_Barrier(on); } /* MEET */
static void sum(MPI_Comm on) { MPI_Allreduce(&rank, &value, 1, MPI_INT, MPI_SUM, on); } /* SUM */
static void spread(int root) { MPI_Bcast(&value, 1, MPI_INT, root, WORLD); } /* SPREAD */
static void wait_all(int count) { MPI_Waitall(count, requests, MPI_STATUSES_IGNORE); } /* ALL */
static void wait_any(int count) { MPI_Waitany(count, requests, &value, NO); } /* ANY */
static void wait_one(int turn) { MPI_Wait(requests + turn, NO); } /* ONE */
static void lock(pthread_mutex_t *mutex) { pthread_mutex_lock(mutex); } /* LOCK */
static void set(omp_lock_t *own) { omp_set_lock(own); } /* SET */
static void *start(void *work) { return ((void (*)(void))work)(), NULL; }
static void spawn(void (*work)(void)) { pthread_create(&helper, NULL, start, (void *)work); }
static void join(void) { pthread_join(helper, NULL); } /* JOIN */

/* These two go on when the test makes the file "gate". */
static void work(void) { do { for (volatile int turn = 0; turn < 20000000; turn++) {} } while (access("gate", F_OK)); } /* WORK */
static void doze(void) { while (access("gate", F_OK)) usleep(200000); } /* DOZE */

static void messages(void)
{
    int peer = rank ^ 1, next = (rank + 1) % 4, previous = (rank + 3) % 4, is_pair = rank < 2;
    CASE("receives") { if (rank % 2) take(4 - rank, 6 + rank, WORLD); sum(WORLD); }
    CASE("ring") take(previous, 0, WORLD);
    CASE("self") if (rank == 2) take(2, 0, WORLD);
    CASE("tag") if (is_pair) give(peer, 1, WORLD), take(peer, 2, WORLD);
    CASE("one-too-many") if (is_pair) { for (int turn = 0; turn < 100; turn++) give(peer, 1, WORLD), take(MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD); take(peer, 1, WORLD); }
    CASE("synchronous") if (is_pair) MPI_Ssend(&rank, 1, MPI_INT, peer, 3, WORLD); /* SSEND */
    CASE("large") MPI_Send(large, LARGE, MPI_INT, rank ^ 2, 4, WORLD); /* LARGE */
    CASE("wildcards") take(MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD);
    CASE("probes") if (is_pair) MPI_Probe(peer, 5, WORLD, NO); /* PROBE */
    CASE("exchange") MPI_Sendrecv(&rank, 1, MPI_INT, next, 1, &value, 1, MPI_INT, next, 1, WORLD, NO); /* EXCHANGE */
    CASE("large-exchange") if (is_pair) MPI_Sendrecv(large, 100000, MPI_INT, peer, rank, large + 100000, 100000, MPI_INT, peer, 1, WORLD, NO); /* UNEVEN */
    CASE("wait") if (is_pair) post(peer, 1, 0), wait_one(0);
    CASE("wait-all") if (is_pair) post(peer, 1, 0), post(MPI_PROC_NULL, 1, 1), post(peer, 1, 2), MPI_Isend(&rank, 1, MPI_INT, peer, 1, WORLD, requests + 3), wait_all(4);
    CASE("wait-any") { if (rank == 0) post(1, 1, 0), post(2, 1, 1), wait_any(2); else if (rank < 3) take(0, 1, WORLD); }
    CASE("posted-first") if (is_pair) post(peer, 1, 0), give(peer, 1, WORLD), take(peer, 1, WORLD);
    CASE("persistent") if (is_pair) {
        MPI_Recv_init(&value, 1, MPI_INT, peer, 8, WORLD, requests), MPI_Send_init(&rank, 1, MPI_INT, peer, 8, WORLD, requests + 1);
        MPI_Startall(2, requests), wait_all(2), MPI_Start(requests), wait_all(2);
    }
    CASE("beside-work") { if (is_pair) take(peer, 0, WORLD); else if (rank == 2) doze(); }
    CASE("finalises") if (rank == 0) take(3, 0, WORLD);
    CASE("ends") { if (rank == 3) give(0, 1, WORLD), exit(0); if (rank == 0) take(3, 1, WORLD), take(3, 1, WORLD); }
}

static void communicators(void)
{
    CASE("split") { MPI_Comm_split(WORLD, rank % 2, -rank, &comm), MPI_Comm_set_name(comm, "column"); if (rank % 2) take(rank / 2, 1, comm); }
    CASE("wrong-communicator") { MPI_Comm_dup(WORLD, &comm), MPI_Comm_set_name(comm, "copy"); if (rank < 2) give(!rank, 1, WORLD), take(!rank, 1, comm); }
    CASE("between-groups") {
        MPI_Comm_split(WORLD, rank / 2, rank, &comm), MPI_Intercomm_create(comm, 0, WORLD, rank < 2 ? 2 : 0, 1, &other), MPI_Comm_set_name(other, "bridge");
        if (rank % 2) take(1, 1, other);
    }
    CASE("kind") { if (rank == 2) meet(WORLD); else sum(WORLD); }
    CASE("root") spread(rank == 0);
    CASE("order") { MPI_Comm_dup(WORLD, &comm), MPI_Comm_set_name(comm, "copy"); meet(rank == 3 ? comm : WORLD); }
    CASE("gone-on") { if (rank == 0) spread(0); else meet(WORLD); }
    CASE("skips") if (rank != 1) sum(WORLD);
    CASE("receives-instead") { if (rank == 1) take(0, 0, WORLD); meet(WORLD); }
    CASE("nonblocking") { if (rank == 1) take(0, 0, WORLD); MPI_Ibarrier(WORLD, requests), wait_one(0); }
    CASE("makes-alone") { if (rank == 0) MPI_Comm_split(WORLD, 0, 0, &comm); else take(0, 0, WORLD); } /* SPLIT */
}

static void reversed(void) { lock(&second), pthread_barrier_wait(&both), lock(&first); }
static void forgetful(void) { lock(&first); }
static void receiver(void) { lock(&first), pthread_barrier_wait(&both), take(1, 0, WORLD); }
static void listener(void) { take(rank ^ 1, 9, WORLD); }

static void locks(void)
{
    CASE("mutexes") if (rank == 2) lock(&first), spawn(reversed), pthread_barrier_wait(&both), lock(&second);
    CASE("relocks") if (rank == 1) lock(&first), lock(&first);
    CASE("holder-ended") if (rank == 1) spawn(forgetful), join(), lock(&first);
    CASE("joins") if (rank == 1) lock(&first), spawn(forgetful), join();
    CASE("condition") if (rank == 3) lock(&first), pthread_cond_wait(&never, &first); /* CONDITION */
    CASE("main-thread-ended") if (rank == 1) lock(&first), spawn(forgetful), pthread_exit(NULL);
    CASE("threads-receive") if (rank < 2) spawn(listener), take(rank ^ 1, 0, WORLD);
    CASE("mutex-and-mpi") { if (rank == 0) spawn(receiver), pthread_barrier_wait(&both), lock(&first); if (rank == 1) take(0, 0, WORLD); }
    CASE("openmp-locks") if (rank == 0) {
#pragma omp parallel num_threads(2)
        {
            set(omp_get_thread_num() ? &left : &right);
#pragma omp barrier
            set(omp_get_thread_num() ? &right : &left);
        }
    }
    CASE("barrier-in-critical") if (rank == 0) {
#pragma omp parallel num_threads(2)
        {
            void in_barrier(void);
            if (omp_get_thread_num()) pthread_barrier_wait(&both);
#pragma omp critical(update) /* CRITICAL */
            pthread_barrier_wait(&both), in_barrier();
        }
    }
    CASE("openmp-and-mpi") {
#pragma omp parallel num_threads(3)
        if (omp_get_thread_num() == 0 && rank < 2) take(!rank, 0, WORLD);
    }
}

void in_barrier(void)
{
#pragma omp barrier /* BARRIER */
    value++;
}

static void sender(void) { doze(), give(rank ^ 1, 0, WORLD); }
static void holder(void) { lock(&first), pthread_barrier_wait(&both), doze(), pthread_mutex_unlock(&first); }
static void releaser(void) { doze(), pthread_mutex_unlock(&first); }
static void wake(union sigval nothing) { pthread_cond_signal(&never); }
static void dawdle(void) { chosen[0] == 'b' ? work() : doze(); }
static void slow_sum(void *in, void *out, int *count, MPI_Datatype *kind) { dawdle(); }
static int slow_delete(MPI_Comm own, int key, void *attribute, void *state) { return dawdle(), give(0, 0, WORLD), MPI_SUCCESS; }

static void healthy(void)
{
    CASE("slow") { if (rank == 2) work(); sum(WORLD); }
    CASE("chain") { if (rank < 3) take(rank + 1, 0, WORLD); else doze(); if (rank > 0) give(rank - 1, 0, WORLD); }
    CASE("slow-root") { if (rank == 1) doze(); spread(1); }
    CASE("slow-to-finalise") if (rank == 3) doze();
    CASE("slow-receiver") { if (rank == 0) MPI_Send(large, LARGE, MPI_INT, 3, 0, WORLD); if (rank == 3) doze(), MPI_Recv(large, LARGE, MPI_INT, 0, 0, WORLD, NO); } /* HELD */
    CASE("wildcard") { if (rank == 0) take(MPI_ANY_SOURCE, 0, WORLD), give(1, 0, WORLD); if (rank == 1) take(0, 0, WORLD); if (rank == 2) doze(), give(0, 0, WORLD); }
    CASE("either") {
        if (rank == 0) post(1, 0, 0), post(2, 0, 1), wait_any(2), give(1, 0, WORLD), wait_all(2);
        if (rank == 1) take(0, 0, WORLD), give(0, 0, WORLD);
        if (rank == 2) doze(), give(0, 0, WORLD);
    }
    CASE("buffered") {
        if (rank == 0) MPI_Isend(&rank, 1, MPI_INT, 1, 1, WORLD, requests), post(2, 0, 1), wait_all(2), give(1, 2, WORLD);
        if (rank == 1) take(0, 2, WORLD), take(0, 1, WORLD);
        if (rank == 2) doze(), give(0, 0, WORLD);
    }
    CASE("polls") { if (rank == 0) take(1, 0, WORLD); if (rank == 1) { while (access("gate", F_OK)) MPI_Iprobe(0, 0, WORLD, &value, NO); give(0, 0, WORLD); } } /* POLLS */
    CASE("halves") { MPI_Comm_split(WORLD, rank / 2, 0, &comm); if (rank == 3) doze(); meet(comm), meet(WORLD); }
    CASE("cancelled") { if (rank == 0) post(1, 0, 0), MPI_Cancel(requests), wait_one(0), take(1, 0, WORLD); if (rank == 1) doze(), give(0, 0, WORLD); }
    CASE("threads-could-send") if (rank < 2) spawn(sender), take(rank ^ 1, 0, WORLD), join();
    CASE("slow-holder") if (rank == 0) spawn(holder), pthread_barrier_wait(&both), lock(&first), join();
    CASE("lock-as-signal") if (rank == 0) lock(&first), spawn(releaser), lock(&first);
    CASE("timer") if (rank == 0) {
        timer_t timer;
        timer_create(CLOCK_MONOTONIC, &(struct sigevent){.sigev_notify = SIGEV_THREAD, .sigev_notify_function = wake}, &timer);
        timer_settime(timer, 0, &(struct itimerspec){.it_value = {60}}, NULL), lock(&first), pthread_cond_wait(&never, &first); /* TIMER */
    }
    if (strstr(chosen, "-operation")) { MPI_Op op; MPI_Op_create(slow_sum, 0, &op), MPI_Reduce(&rank, &value, 1, MPI_INT, op, 0, WORLD), meet(WORLD); }
    if (strstr(chosen, "-callback")) {
        if (rank == 1) MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, slow_delete, &value, NULL), MPI_Comm_set_attr(MPI_COMM_SELF, value, NULL);
        if (rank == 0) take(1, 0, WORLD);
    }
    CASE("slow-critical") if (rank == 0) {
#pragma omp parallel num_threads(2)
        {
            if (omp_get_thread_num()) pthread_barrier_wait(&both);
#pragma omp critical /* UNNAMED */
            if (!omp_get_thread_num()) pthread_barrier_wait(&both), doze();
        }
    }
    /* The test slows the link, or keeps a rank stopped. */
    CASE("transfer") if (rank % 3 == 0) {
        MPI_Sendrecv_replace(&value, 1, MPI_INT, 3 - rank, 0, 3 - rank, 0, WORLD, NO), puts("connected"), fflush(stdout), doze();
        if (rank == 0) MPI_Send(large, LARGE, MPI_INT, 3, 0, WORLD); else MPI_Recv(large, LARGE, MPI_INT, 0, 0, WORLD, NO);
    }
    CASE("in-flight") if (rank % 3 == 0) {
        MPI_Sendrecv_replace(&value, 1, MPI_INT, 3 - rank, 0, 3 - rank, 0, WORLD, NO), puts("connected"), fflush(stdout), doze();
        give(3 - rank, 0, WORLD), take(3 - rank, 0, WORLD);
    }
    CASE("kept") meet(WORLD); /* KEPT */
}

int main(int argc, char **argv)
{
    chosen = argv[1];
    int has_threads = strstr(chosen, "threads") || strstr(chosen, "mutex-and");
    MPI_Init_thread(&argc, &argv, has_threads ? MPI_THREAD_MULTIPLE : MPI_THREAD_FUNNELED, &value);
    MPI_Comm_rank(WORLD, &rank);
    large = calloc(LARGE, sizeof *large);
    omp_init_lock(&left), omp_init_lock(&right), pthread_barrier_init(&both, NULL, 2);
    messages(), communicators(), locks(), healthy();
    return MPI_Finalize(); /* FINALIZE */
}

/* What makes tracing hard, one hazard for each first argument. It prints "survived" if it has noticed nothing. */
#define _GNU_SOURCE
#include <assert.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { THREADS = 8, ROUNDS = 250 };
static _Atomic long calls, ticks, queued;
static volatile int watched, go_on;
static _Thread_local long own;
static int pipes[2];

static void hit(long round)
{
    own = round; /* HIT */
    calls++;
}

static void *rounds(void *unused) { for (long i = 0; i < ROUNDS; i++) hit(i); return NULL; }
static void *for_ever(void *unused) { for (long i = 0; access("enough", F_OK); i++) hit(i); return NULL; }
static void *write_watched(void *unused) { watched = 7; return NULL; } /* WRITE */
static void *become(void *program) { execl(program, program, "threads", NULL); abort(); }
static void tick(int number) { ticks++; }
static void take(int number, siginfo_t *info, void *unused) { queued += info->si_value.sival_int; }
static void crash(int number) { hit(-1); }

static void team(void *(*work)(void *), void (*meanwhile)(void))
{
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++) pthread_create(&threads[i], NULL, work, NULL);
    if (meanwhile) meanwhile();
    for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
}

static void succeeds(pid_t child)
{
    int status;
    assert(waitpid(child, &status, 0) == child && status == 0);
}

/* Children meet the breakpoint too, and must neither die nor count. */
static void breed(void)
{
    for (int i = 0; i < 20; i++) {
        pid_t child = i % 2 ? fork() : vfork();
        if (!child) hit(-1), _exit(0);
        succeeds(child);
    }
    assert(system("true") == 0);
}

static void queue_signals(void)
{
    for (int i = 1; i <= 100; i++) assert(!sigqueue(getpid(), SIGRTMIN, (union sigval){.sival_int = i}));
}

static void *wait_for_pipe(void *unused)
{
    struct epoll_event event = {.events = EPOLLIN};
    int waits = epoll_create1(0);
    epoll_ctl(waits, EPOLL_CTL_ADD, pipes[0], &event);
    assert(epoll_wait(waits, &event, 1, -1) == 1);
    return NULL;
}

static void wake_them(void) { rounds(NULL); assert(write(pipes[1], "", 1) == 1); }

static void *outlive_main(void *main)
{
    pthread_join((pthread_t)main, NULL);
    rounds(NULL);
    puts("survived");
    exit(0);
}

long same(long number) { return number; }
static void sized_later(long size) { char text[size]; }

static void *answer(void *unused) { while (go_on != 1) {} go_on = 2; return NULL; }

int main(int argc, char **argv)
{
#define HAZARD(name) if (!strcmp(argv[1], name))
    pthread_t thread;
    assert(!pipe(pipes));
    HAZARD("threads") team(rounds, NULL);
    HAZARD("timers") {
        signal(SIGALRM, tick);
        setitimer(ITIMER_REAL, &(struct itimerval){{0, 500}, {0, 500}}, NULL);
        team(rounds, NULL);
        while (!ticks) {} /* TICKING */
    }
    HAZARD("queued") {
        sigaction(SIGRTMIN, &(struct sigaction){.sa_sigaction = take, .sa_flags = SA_SIGINFO}, NULL);
        team(rounds, queue_signals);
        assert(queued == 5050);
    }
    HAZARD("children") team(rounds, breed);
    HAZARD("waits") team(wait_for_pipe, wake_them);
    HAZARD("leader") pthread_create(&thread, NULL, outlive_main, (void *)pthread_self()), pthread_exit(NULL);
    HAZARD("exec") pthread_create(&thread, NULL, become, argv[0]), pause();
    HAZARD("watch") pthread_create(&thread, NULL, write_watched, NULL), pthread_join(thread, NULL);
    HAZARD("endless") puts("started"), fflush(stdout), team(for_ever, NULL);
    HAZARD("handler") signal(SIGALRM, crash), raise(SIGALRM); /* RAISE */
    HAZARD("clock") for (struct timespec now; !go_on;) clock_gettime(CLOCK_MONOTONIC, &now); /* CLOCK */
    HAZARD("null") ((void (*)(void))NULL)(); /* NULL */
    HAZARD("blocked") assert(read(open("fifo", O_RDWR), &(char){0}, 1) == 1); /* BLOCKED */
    HAZARD("unsized") sized_later(1);
    HAZARD("partner") {
        pthread_create(&thread, NULL, answer, NULL);
        for (go_on = 1; go_on != 2;) {} /* PARTNER */
    }
    HAZARD("reload") for (int i = 0; i < 4; i++) {
        void *library = dlopen(i % 2 ? "./other.so" : "./plugin.so", RTLD_NOW);
        assert(((int (*)(int))dlsym(library, i % 2 ? "other" : "plugin"))(i) == i);
        dlclose(library);
    }
    puts("survived"); /* SURVIVED */
}

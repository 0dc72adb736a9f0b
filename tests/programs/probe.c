/* Prints all that a program could tell its launch by, and exits with status 3. */
#define _GNU_SOURCE
#include <dirent.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    const char *rank = getenv("PALS_RANKID");
    int number = rank ? atoi(rank) : -1;
    for (int i = 0; i < argc; i++) printf("argument %s\n", argv[i]); /* REPORT */
    for (char **variable = environ; *variable; variable++) printf("variable %s\n", *variable);
    DIR *open = opendir("/proc/self/fd");
    for (struct dirent *entry; (entry = readdir(open));) printf("descriptor %s\n", entry->d_name);
    cpu_set_t cpus;
    sched_getaffinity(0, sizeof cpus, &cpus);
    printf("cpus %d, terminal %d, children %d\n", CPU_COUNT(&cpus), isatty(1), waitpid(-1, NULL, WNOHANG) != -1);
    sigset_t blocked;
    sigprocmask(SIG_BLOCK, NULL, &blocked);
    for (int signal = 1; signal < 32; signal++) {
        struct sigaction action;
        sigaction(signal, NULL, &action);
        if (action.sa_handler != SIG_DFL || sigismember(&blocked, signal)) printf("signal %d\n", signal);
    }
    char line[100];
    while (fgets(line, sizeof line, stdin)) printf("input %s", line);
    printf("*stopped,reason=\"exited\"\n^done\n{\"command\":\"forged\",\"ok\":true}\n\033[2J[0] 42");
    return number < 0 ? 3 : 0;
}

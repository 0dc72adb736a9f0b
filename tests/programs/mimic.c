/* Gives the stand-ins for GPU debuggers something to show: a thread that passes for CUDA's, or,
 * with -DTILE, a process that passes for a tile of an Intel GPU. With an argument, the kernel faults. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

struct { int x; } blockIdx, threadIdx;
int tile_pid;

static int twice(int n)
{
    return 2 * n; /* TWICE */
}

static void *kernel(void *fault)
{
    int first = 20;
    int second = twice(first); /* KERNEL */
    if (fault) *(volatile int *)0 = second; /* FAULT */
    return NULL;
}

void zeContextCreate(void);

int main(int argc, char **argv)
{
    int on_host = 7; /* START */
#ifdef TILE
    int go[2];
    if (pipe(go) || (tile_pid = fork()) == 0) {
        close(go[1]);
        if (read(go[0], &on_host, 1) == 1) kernel(argv[1]);
        syscall(SYS_exit_group, 0);
    }
    zeContextCreate();
    if (write(go[1], "", 1) == 1) waitpid(tile_pid, NULL, 0); /* WAIT */
#else
    pthread_t device;
    pthread_create(&device, NULL, kernel, argv[1]), pthread_join(device, NULL); /* JOIN */
#endif
    printf("done\n"); /* DONE */
    return 0;
}

/* Every way in which control moves. It is C, and C++ too. */
#include <setjmp.h>
#include <stdlib.h>

static jmp_buf landing;
volatile int sink;

static inline int bump(int n)
{
    sink = n;
    return n + 1;
}

__attribute__((noinline)) static int factorial(int n)
{
    if (n < 2)
        return 1;
    int rest = factorial(n - 1);
    sink = rest;
    return n * rest;
}

__attribute__((noinline)) static int choose(int n)
{
    switch (n) {
    case 0: sink = 3; break;
    case 1: sink += 5; break;
    case 2: sink *= 7; break;
    case 3: sink -= bump(n); break;
    case 4: sink ^= 13; break;
    }
    return sink;
}

__attribute__((noinline)) static void leave(void)
{
#ifdef __cplusplus
    throw 1;
#else
    longjmp(landing, 1);
#endif
}

int main(int argc, char **argv)
{
    int (*volatile chosen)(int) = choose;
    int total = factorial(argc + 2);
    for (int i = 0; i < 4; i++) {
        total += chosen(i);
        if (i == 2)
            continue;
        total = bump(total);
    }
    sink = atoi("4") + total; /* WALKED */
#ifdef __cplusplus
    try {
        leave(); /* LEAVE */
    } catch (int) {
        sink = 0;
    }
#else
    if (!setjmp(landing))
        leave();
#endif
    return 0; /* LANDED */
}

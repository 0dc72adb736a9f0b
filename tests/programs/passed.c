/* Optimised, these arguments are gone from their registers, and only the callers know them. */
volatile int sink;

__attribute__((noinline)) void touch(int a, int b, int c)
{
    sink = a + b + c; /* TOUCH */
}

__attribute__((noinline)) void inner(int given, long handed_on, int lost)
{
    sink = given + handed_on + lost;
    touch(sink, sink, sink);
    sink++;
}

__attribute__((noinline)) void outer(long number)
{
    inner(-7, number, sink);
    sink++;
}

int main(int argc, char **argv)
{
    outer(1L << 40);
    return sink < 0;
}

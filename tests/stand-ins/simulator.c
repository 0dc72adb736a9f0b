/* Stands in for a test program with Habana's TPC simulator. Its first kernel comes once the file that its
 * first argument names is there. It then takes a single connection, which a real DAP server answers.
 * With a second argument, it listens on all interfaces. */
#include <arpa/inet.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    const char *wanted = getenv("TPC_VSCODE_DEBUG");
    while (access(argv[1], F_OK) != 0) usleep(10000);
    if (!wanted) return puts("no debugger") < 0;

    int port = atoi(wanted) == 1 ? 4710 : atoi(wanted), listener = socket(AF_INET, SOCK_STREAM, 0), on = 1;
    struct sockaddr_in address = {AF_INET, htons(port), {htonl(argc > 2 ? INADDR_ANY : INADDR_LOOPBACK)}};
    setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
    if (bind(listener, (void *)&address, sizeof address) || listen(listener, 1)) return perror("bind"), 1;
    setvbuf(stdout, malloc(BUFSIZ), _IOFBF, BUFSIZ);
    printf("Dap server Waiting on port %d\n", port);
    int editor = accept(listener, NULL, NULL);
    close(listener);
    if (fork() == 0) {
        dup2(editor, 0), dup2(editor, 1);
        _exit(execl("/usr/bin/python3", "/usr/bin/python3", "-m", "debugpy.adapter", NULL));
    }
    close(editor);
    return wait(NULL) < 0;
}

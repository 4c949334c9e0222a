/* hang FILE: two processes that hang in the kernel, on a file of tests/support/dead_mount.py.
 *
 * The first replaces a mapping whose dirty page cannot be written, and so keeps the lock of its memory. The second
 * shares that memory, as after vfork, and stops itself. Once it is continued it calls exec, which waits for that
 * lock while it holds the exec lock. Readers of their files in /proc wait for these locks.
 * Once they are released, both sleep. */
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>

enum { PAGE = 4096 };

static int call_exec(void *unused)
{
    (void)unused;
    kill(getpid(), SIGSTOP);
    return execl("/bin/sleep", "sleep", "600", NULL);
}

int main(int argc, char **argv)
{
    static _Alignas(16) char stack[1 << 25]; /* large enough for a reader to ask whose pages these are */
    int fd = argc == 2 ? open(argv[1], O_RDWR) : -1;
    char *page = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    /* A page fault would stop the second process before its exec. */
    if (page == MAP_FAILED || mlockall(MCL_CURRENT) < 0 ||
        clone(call_exec, stack + sizeof stack, CLONE_VM | SIGCHLD, NULL) < 0)
        return 1;
    *page = 1;
    if (mmap(page, PAGE, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == MAP_FAILED)
        return 1;
    return pause();
}

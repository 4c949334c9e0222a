/* hang FILE: two processes that hang in the kernel, on a file of tests/support/dead_mount.py.
 *
 * The first keeps the lock of its memory in two ways, as kernels differ. One thread waits for a page of the file,
 * which on Linux 6.1 holds the lock. After SIGUSR1 the main thread asks for the lock, to replace a dirty page, and
 * on Linux 7.3 holds it until that is written.
 *
 * The second has the same memory, as after vfork, and stops itself. Once it is continued it calls exec, which waits
 * for that lock too. When they are released, both sleep. */
#include <fcntl.h>
#include <pthread.h>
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

/* An ordinary page fault would give the lock up while it waits. */
static void *read_page(void *page)
{
    char byte;
    return pread(open("/proc/self/mem", O_RDONLY), &byte, 1, (off_t)page) == 1 ? page : NULL;
}

int main(int argc, char **argv)
{
    static _Alignas(16) char stack[1 << 25]; /* large enough for a reader to ask whose pages these are */
    sigset_t go;
    sigemptyset(&go);
    sigaddset(&go, SIGUSR1);
    sigprocmask(SIG_BLOCK, &go, NULL);
    /* A page fault would stop the second process before its exec. */
    if (argc != 2 || mlockall(MCL_CURRENT) < 0 ||
        clone(call_exec, stack + sizeof stack, CLONE_VM | SIGCHLD, NULL) < 0)
        return 1;
    char *dirty = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_SHARED, open(argv[1], O_RDWR), 0);
    char *unread = mmap(NULL, PAGE, PROT_READ, MAP_SHARED, open(argv[1], O_RDONLY), 0);
    if (dirty == MAP_FAILED || unread == MAP_FAILED)
        return 1;
    *dirty = 1;
    pthread_t reader;
    if (pthread_create(&reader, NULL, read_page, unread) != 0 || sigwaitinfo(&go, NULL) < 0 ||
        mmap(dirty, PAGE, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == MAP_FAILED)
        return 1;
    return pause();
}

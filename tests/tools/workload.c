/* Small real workloads with known appetites, for the tests and the demo. See `modes` for the list. */
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define MIB (1024UL * 1024)

static void check(int ok, const char *what)
{
    if (!ok) {
        perror(what);
        _exit(1);
    }
}

static double seconds_on(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static void burn(clockid_t clock, double seconds)
{
    for (double end = seconds_on(clock) + seconds; seconds_on(clock) < end;)
        for (volatile int i = 0; i < 20000; i++)
            ;
}

static void rest(double seconds)
{
    usleep((useconds_t)(seconds * 1e6));
}

static double number(const char *text)
{
    return strtod(text, NULL);
}

static size_t bytes(const char *mib)
{
    return (size_t)number(mib) * MIB;
}

static char *filled(size_t size, int sharing)
{
    char *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, sharing | MAP_ANONYMOUS, -1, 0);
    check(memory != MAP_FAILED, "mmap");
    return memset(memory, 1, size);
}

static void touch(const volatile char *memory, size_t size)
{
    for (size_t i = 0; i < size; i += 4096)
        (void)memory[i];
}

static void wait_for_all(void)
{
    while (wait(NULL) > 0)
        ;
}

static int in_child(void)
{
    pid_t pid = fork();
    check(pid >= 0, "fork");
    return pid == 0;
}

static void spin(char **arg)
{
    burn(CLOCK_PROCESS_CPUTIME_ID, number(arg[0]));
}

static void parallel(char **arg)
{
    for (int i = 0; i < (int)number(arg[0]); i++)
        if (in_child()) {
            burn(CLOCK_MONOTONIC, number(arg[1]));
            _exit(0);
        }
    wait_for_all();
}

static void children(char **arg)
{
    for (int i = 0; i < (int)number(arg[0]); i++) {
        if (in_child()) {
            burn(CLOCK_PROCESS_CPUTIME_ID, 0.0002);
            _exit(0);
        }
        wait_for_all();
    }
}

static void orphan(char **arg)
{
    int alive[2]; /* the orphan holds the writing end */
    check(pipe(alive) == 0, "pipe");
    if (in_child()) {
        if (in_child())
            spin(arg);
        _exit(0);
    }
    close(alive[1]);
    wait_for_all();
    check(read(alive[0], &(char){ 0 }, 1) == 0, "read");
    rest(0.05);
}

static void unreaped(char **arg)
{
    signal(SIGCHLD, SIG_IGN);
    if (in_child()) {
        spin(arg);
        rest(1.5);
        _exit(0);
    }
    wait_for_all();
}

static void hold(char **arg)
{
    rest(number(arg[2]));
    char *memory = filled(bytes(arg[0]), MAP_PRIVATE);
    rest(number(arg[1]));
    munmap(memory, bytes(arg[0]));
    rest(0.1);
}

static void crunch(char **arg)
{
    filled(bytes(arg[0]), MAP_PRIVATE);
    burn(CLOCK_MONOTONIC, number(arg[1]));
}

static void pulse(char **arg)
{
    int fd = open("/dev/null", O_WRONLY);
    for (;; rest(number(arg[1]))) {
        munmap(filled(4096, MAP_PRIVATE), 4096);
        burn(CLOCK_PROCESS_CPUTIME_ID, number(arg[0]));
        check(write(fd, "", 1) == 1, "write");
    }
}

static void *spin_for_ever(void *unused)
{
    burn(CLOCK_MONOTONIC, 1e9);
    return unused;
}

/* A parent waits for vfork's child in uninterruptible sleep, as if for a disk. */
static void *block_for_ever(void *unused)
{
    if (vfork() == 0) {                   /* NOLINT(clang-analyzer-security.insecureAPI.vfork) */
        prctl(PR_SET_PDEATHSIG, SIGKILL); /* NOLINT(clang-analyzer-unix.Vfork) */
        pause();
        _exit(0);
    }
    return unused;
}

static void threads(char **arg)
{
    pthread_t thread;
    for (int i = 0; i < (int)(number(arg[0]) + number(arg[1])); i++)
        check(!pthread_create(&thread, NULL, i < (int)number(arg[0]) ? spin_for_ever : block_for_ever, NULL),
              "pthread_create");
    pause();
}

static void start_ranks(char **arg, int sharing, int overwrite)
{
    char *memory = filled(bytes(arg[1]), sharing);
    for (int i = 0; i < (int)number(arg[0]); i++)
        if (in_child()) {
            touch(memory, bytes(arg[1]));
            if (overwrite)
                memset(memory, 2, bytes(arg[1]));
            rest(number(arg[2]));
            _exit(0);
        }
    wait_for_all();
}

static void share(char **arg)
{
    start_ranks(arg, MAP_SHARED, 0);
}

static void inherit(char **arg)
{
    start_ranks(arg, MAP_PRIVATE, 0);
}

static void overwrite(char **arg)
{
    start_ranks(arg, MAP_PRIVATE, 1);
}

static void write_file(char **arg)
{
    char *block = filled(MIB, MAP_PRIVATE);
    int fd = open(arg[0], O_WRONLY | O_CREAT | O_TRUNC, 0600);
    for (size_t done = 0; done < bytes(arg[1]); done += MIB)
        check(write(fd, block, MIB) == (ssize_t)MIB, arg[0]);
    check(fsync(fd) == 0 && close(fd) == 0, arg[0]);
}

static void reread(char **arg)
{
    char *block = filled(MIB, MAP_PRIVATE);
    int fd = open(arg[0], O_RDONLY);
    check(fd >= 0 && posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED) == 0, arg[0]);
    while (read(fd, block, MIB) > 0)
        ;
    close(fd);
}

static void map_file(char **arg)
{
    int fd = open(arg[0], O_RDONLY);
    size_t size = (size_t)lseek(fd, 0, SEEK_END);
    char *memory = mmap(NULL, size, PROT_READ, MAP_SHARED, fd, 0);
    check(memory != MAP_FAILED, arg[0]);
    touch(memory, size);
    rest(number(arg[1]));
}

static void lock_file(char **arg)
{
    check(mlockall(MCL_FUTURE) == 0, "mlockall");
    filled(bytes(arg[2]), MAP_PRIVATE);
    map_file(arg);
}

static void huge(char **arg)
{
    start_ranks(arg, MAP_SHARED | MAP_HUGETLB, 0);
}

static const struct {
    const char *name, *help;
    int count;
    void (*run)(char **arg);
} modes[] = {
    { "spin", "SECONDS: use that much CPU time", 1, spin },
    { "parallel", "PROCESSES SECONDS: keep them busy for that long", 2, parallel },
    { "children", "COUNT: short ones, one after another", 1, children },
    { "orphan", "SECONDS: spin in a grandchild whose parent has gone", 1, orphan },
    { "unreaped", "SECONDS: spin in a child, ignoring SIGCHLD", 1, unreaped },
    { "hold", "MIB SECONDS DELAY: after the delay, hold memory, then drop it", 3, hold },
    { "crunch", "MIB SECONDS: hold memory and stay busy", 2, crunch },
    { "pulse", "BUSY REST: for ever, use some CPU time, memory and I/O, and rest", 2, pulse },
    { "threads", "READY BLOCKED: for ever, keep that many threads in each state", 2, threads },
    { "share", "RANKS MIB SECONDS: all map the same shared memory", 3, share },
    { "inherit", "RANKS MIB SECONDS: all read their parent's memory", 3, inherit },
    { "overwrite", "RANKS MIB SECONDS: all write to their copy of it", 3, overwrite },
    { "write", "FILE MIB: through the page cache, then sync", 2, write_file },
    { "reread", "FILE: drop it from the cache, and read it", 1, reread },
    { "map", "FILE SECONDS: read it through mmap, and keep it mapped", 2, map_file },
    { "lock", "FILE SECONDS MIB: the same, but locked, beside so much locked memory", 3, lock_file },
    { "huge", "RANKS MIB SECONDS: all map the same HugeTLB pages", 3, huge },
};

int main(int argc, char **argv)
{
    const size_t count = sizeof modes / sizeof modes[0];
    for (size_t i = 0; i < count; i++)
        if (argc == modes[i].count + 2 && strcmp(argv[1], modes[i].name) == 0) {
            modes[i].run(argv + 2);
            return 0;
        }
    for (size_t i = 0; i < count; i++)
        fprintf(stderr, "workload %s %s\n", modes[i].name, modes[i].help);
    return 2;
}

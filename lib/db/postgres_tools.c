#include "lib/db/postgres_tools.h"

#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <grp.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "lib/base/memory.h"
#include "lib/base/signals.h"

#define OLDEST_MAJOR 13

/* The number in a path such as /usr/lib/postgresql/15/bin; 0 if there is none. */
static int major_of(const char *path)
{
    return (int)strtol(path + strcspn(path, "0123456789"), NULL, 10);
}

static char *find_on_path(void)
{
    struct jt_strings directories = { 0 };
    char *found = NULL;
    jt_strings_split(&directories, getenv("PATH"), ":");
    for (size_t i = 0; !found && i < directories.count; i++) {
        char *program = jt_format("%s/pg_ctl", directories.items[i]);
        if (program[0] == '/' && access(program, X_OK) == 0)
            found = jt_strdup(directories.items[i]);
        free(program);
    }
    jt_strings_free(&directories);
    return found;
}

char *jt_pg_find(int major, struct jt_error *err)
{
    glob_t installed = { 0 };
    const char *best = NULL;
    glob("/usr/{lib/postgresql/,lib/postgresql,pgsql-}[0-9]*/bin/pg_ctl", GLOB_BRACE, NULL, &installed);
    for (size_t i = 0; i < installed.gl_pathc; i++) {
        int version = major_of(installed.gl_pathv[i]);
        if (major ? version == major : version >= (best ? major_of(best) : OLDEST_MAJOR))
            best = installed.gl_pathv[i];
    }
    char *bin = best ? jt_format("%.*s", (int)(strrchr(best, '/') - best), best) : find_on_path();
    globfree(&installed);
    if (!bin && major) {
        jt_fail(err, ENOEXEC, "the private database needs PostgreSQL %d, which is not installed", major);
        jt_hint(err, "Install it (on Debian: apt install postgresql-%d).", major);
    } else if (!bin) {
        jt_fail(err, ENOENT, "no PostgreSQL server is installed");
        jt_hint(err,
                "Install one (on Debian: apt install postgresql), or set JOBTALLY_DATABASE to a server's URI.");
    }
    return bin;
}

/* The server outlives us, and must not hold on to a pipe that our caller waits on. */
static void close_from(int first)
{
#ifdef SYS_close_range
    if (syscall(SYS_close_range, first, ~0U, 0) == 0)
        return;
#endif
    for (int fd = first; fd < 4096; fd++)
        close(fd);
}

/* The server outlives the command that started it, so it drops that command's soft limits and CPU binding. */
static void lift_limits(void)
{
    static const int resources[] = { RLIMIT_CPU, RLIMIT_FSIZE, RLIMIT_AS, RLIMIT_DATA };
    for (size_t i = 0; i < JT_COUNT(resources); i++) {
        struct rlimit limit;
        if (getrlimit(resources[i], &limit) == 0)
            setrlimit(resources[i], &(struct rlimit){ limit.rlim_max, limit.rlim_max });
    }
    cpu_set_t every_cpu;
    memset(&every_cpu, 0xff, sizeof every_cpu);
    sched_setaffinity(0, sizeof every_cpu, &every_cpu);
}

static void become(const struct jt_pg_tools *tools, const char *program, const char *const argv[])
{
    /* The user's PG* variables are meant for other servers. */
    char *const environment[] = { "PATH=/usr/bin:/bin", "LC_ALL=C", NULL };
    int directory = fcntl(tools->directory_fd, F_DUPFD, 10), log = fcntl(tools->log_fd, F_DUPFD, 10);
    if (dup2(open("/dev/null", O_RDONLY), 0) < 0 || dup2(log, 1) < 0 || dup2(log, 2) < 0 || dup2(directory, 3) < 0)
        return;
    close_from(4);
    jt_signals_reset();
    lift_limits();
    if (geteuid() != tools->uid && (setgroups(0, NULL) < 0 || setgid(tools->gid) < 0 || setuid(tools->uid) < 0))
        return;
    if (chdir("/") == 0)
        execve(program, (char *const *)argv, environment);
}

int jt_pg_run(const struct jt_pg_tools *tools, const char *const argv[], struct jt_error *err)
{
    char *program = jt_format("%s/%s", tools->bin, argv[0]);
    const char *words[16] = { program }; /* the programs find their siblings through argv[0] */
    for (size_t i = 1; argv[i] && i + 1 < JT_COUNT(words); i++)
        words[i] = argv[i];
    signal(SIGCHLD, SIG_DFL); /* if it came ignored, there would be no status to wait for */
    pid_t child = fork();
    if (child == 0) {
        become(tools, program, words);
        perror(program);
        _exit(127);
    }
    free(program);
    int status = -1;
    while (child > 0 && waitpid(child, &status, 0) < 0 && errno == EINTR)
        ;
    return status == 0 ? 0 : jt_fail(err, EIO, "PostgreSQL's %s failed", argv[0]);
}

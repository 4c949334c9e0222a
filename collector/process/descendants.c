#include "collector/process/descendants.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "lib/base/memory.h"
#include "lib/base/units.h"

struct jt_descendants {
    int proc;
    struct jt_process_set *set;
    pid_t command;
    struct jt_pids others;      /* sorted: processes that are known not to descend from the command */
    int64_t newest_pid;         /* of the whole system, at the last search */
    struct jt_sample reaped;    /* as wait4 reported it */
    struct jt_sample io_before; /* of children that this process had waited for before it became jobtally */
    sigset_t caught, old_mask;
    struct sigaction old_child_action;
};

/* Counters that are unknown in `part` stay as they are. */
static void subtract(struct jt_sample *sample, const struct jt_sample *part)
{
    for (unsigned metric = 0; metric < JT_SAMPLE_SLOTS; metric++)
        if (jt_known(sample->of[metric]))
            sample->of[metric] = jt_max(sample->of[metric] - jt_or(part->of[metric], 0), 0);
}

/* Returns the length of the file, or -1. */
static ssize_t read_io(int proc, const char *path, struct jt_sample *io)
{
    char text[512];
    ssize_t length = jt_file_peek(proc, path, text, sizeof text);
    *io = jt_sample_unknown();
    jt_process_parse_io(text, io);
    return length;
}

/* Our process's figures less those of its threads leaves those of the children that it has waited for. */
static struct jt_sample read_reaped_io(int proc)
{
    struct jt_sample io, thread;
    ssize_t length = read_io(proc, "thread-self/io", &thread);
    if (length <= 0)
        return thread;
    read_io(proc, "self/io", &io);
    thread.of[JT_IO_SYSCALL_READ] += length; /* the first reading is in the second, but not in itself */
    thread.of[JT_IO_READ_CALLS]++;
    subtract(&io, &thread);
    /* NVML's threads are read last, so that the result errs on the small side. */
    jt_auto(jt_pids) threads = { 0 };
    jt_pids_list(&threads, proc, "self/task");
    for (size_t i = 0; i < threads.count; i++) {
        char path[32];
        snprintf(path, sizeof path, "self/task/%d/io", threads.items[i]);
        if (threads.items[i] != getpid() && read_io(proc, path, &thread) > 0)
            subtract(&io, &thread);
    }
    return io;
}

struct jt_sample jt_descendants_reaped(const struct jt_descendants *family)
{
    struct jt_sample reaped = read_reaped_io(family->proc);
    subtract(&reaped, &family->io_before);
    jt_sample_add(&reaped, &family->reaped);
    return reaped;
}

static void catch_signals(struct jt_descendants *family)
{
    static const int caught[] = { SIGCHLD, SIGHUP,  SIGINT, SIGQUIT,  SIGTERM, SIGUSR1, SIGUSR2,   SIGALRM, SIGXCPU,
                                  SIGXFSZ, SIGPIPE, SIGURG, SIGWINCH, SIGABRT, SIGPROF, SIGVTALRM, SIGPWR,  SIGIO };
    sigemptyset(&family->caught);
    for (size_t i = 0; i < JT_COUNT(caught); i++)
        sigaddset(&family->caught, caught[i]);
    for (int number = SIGRTMIN; number <= SIGRTMAX; number++)
        sigaddset(&family->caught, number);
    sigprocmask(SIG_BLOCK, &family->caught, &family->old_mask);
    sigaction(SIGCHLD, &(struct sigaction){ .sa_handler = SIG_DFL }, &family->old_child_action);
}

static void restore_signals(const struct jt_descendants *family)
{
    sigaction(SIGCHLD, &family->old_child_action, NULL);
    sigprocmask(SIG_SETMASK, &family->old_mask, NULL);
}

/* Returns 0 or an errno value. */
static int spawn(struct jt_descendants *family, char *const argv[])
{
    int report[2]; /* closed by a good exec */
    if (pipe2(report, O_CLOEXEC) < 0)
        return errno;
    family->command = fork();
    if (family->command == 0) {
        restore_signals(family);
        execvp(argv[0], argv);
        jt_file_write_fd(report[1], &(int){ errno }, sizeof(int));
        _exit(127);
    }
    int errnum = family->command < 0 ? errno : 0;
    close(report[1]);
    if (family->command > 0 && read(report[0], &errnum, sizeof errnum) > 0)
        waitpid(family->command, NULL, 0);
    close(report[0]);
    return errnum;
}

struct jt_descendants *jt_descendants_start(char *const argv[], int proc, struct jt_process_set *set,
                                            struct jt_error *err)
{
    struct jt_descendants *family = jt_alloc(1, sizeof *family);
    *family =
        (struct jt_descendants){ proc, set, .reaped = jt_sample_unknown(), .io_before = read_reaped_io(proc) };
    /* No process that is there already is the command's, not even a child left by whatever exec'd us. */
    jt_pids_list(&family->others, proc, ".");
    catch_signals(family);
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    int errnum = spawn(family, argv);
    if (!errnum)
        return family;
    jt_descendants_close(family);
    jt_fail(err, errnum, "cannot run %s: %s", argv[0], strerror(errnum));
    return NULL;
}

void jt_descendants_close(struct jt_descendants *family)
{
    prctl(PR_SET_CHILD_SUBREAPER, 0);
    /* A pending signal was meant for the command, and must not end us before the report is written. */
    while (sigtimedwait(&family->caught, NULL, &(struct timespec){ 0 }) > 0)
        continue;
    restore_signals(family);
    jt_pids_free(&family->others);
    free(family);
}

static void add_usage(struct jt_sample *reaped, const struct rusage *usage)
{
    int64_t user_us = usage->ru_utime.tv_sec * JT_MILLION + usage->ru_utime.tv_usec;
    int64_t system_us = usage->ru_stime.tv_sec * JT_MILLION + usage->ru_stime.tv_usec;
    reaped->of[JT_CPU_USED] = jt_add(reaped->of[JT_CPU_USED], user_us + system_us);
    reaped->of[JT_CPU_SYSTEM] = jt_add(reaped->of[JT_CPU_SYSTEM], system_us);
    reaped->of[JT_MEMORY_BOUND] = jt_max(reaped->of[JT_MEMORY_BOUND], usage->ru_maxrss * JT_KIB);
}

/* Reaps every child that has ended. Returns whether the command was among them. */
static bool reap(struct jt_descendants *family, int *command_status)
{
    bool ended = false;
    siginfo_t child = { 0 };
    while (waitid(P_ALL, 0, &child, WEXITED | WNOHANG | WNOWAIT | __WALL) == 0 && child.si_pid) {
        bool is_command = child.si_pid == family->command;
        bool counts = is_command || !jt_pids_have(&family->others, child.si_pid);
        struct rusage usage;
        if (counts)
            jt_process_set_credit_ended(family->set, child.si_pid);
        if (wait4(child.si_pid, is_command ? command_status : NULL, WNOHANG | __WALL, &usage) != child.si_pid)
            break;
        if (counts)
            add_usage(&family->reaped, &usage);
        ended |= is_command;
    }
    return ended;
}

/* The terminal signals the whole foreground group, so the command has those signals already. A hang-up goes only to
 * the session's leader. SIGPIPE or SIGXFSZ from ourselves is about our own writes. */
static bool is_for_the_command(const siginfo_t *info)
{
    if (info->si_code == SI_KERNEL)
        return info->si_signo == SIGALRM || (info->si_signo == SIGHUP && getsid(0) == getpid());
    return info->si_pid != getpid();
}

bool jt_descendants_wait(struct jt_descendants *family, int64_t wait_ms, int *status)
{
    int64_t deadline = jt_monotonic_ms() + wait_ms;
    for (int64_t left = wait_ms; left > 0; left = deadline - jt_monotonic_ms()) {
        siginfo_t info;
        struct timespec timeout = { left / 1000, left % 1000 * JT_MILLION };
        int number = sigtimedwait(&family->caught, &info, &timeout);
        if (number == SIGCHLD && reap(family, status))
            return true;
        if (number < 0 || number == SIGCHLD)
            continue;
        if (info.si_code == SI_KERNEL && getpgid(family->command) == family->command)
            kill(-family->command, number); /* like timeout(1), it has left the group that the terminal signals */
        else if (is_for_the_command(&info))
            kill(family->command, number);
    }
    return false;
}

/* The last word of loadavg is the newest pid of the system. */
static bool anything_forked(struct jt_descendants *family)
{
    char text[128];
    jt_file_peek(family->proc, "loadavg", text, sizeof text);
    const char *last = strrchr(text, ' ');
    int64_t before = family->newest_pid;
    family->newest_pid = last ? jt_keyed_number(last, " ") : 0;
    return family->newest_pid <= 0 || family->newest_pid != before;
}

/* Adds to the set those whose parent is ours. Pids wrap around, so a child may come before its parent. */
static void adopt(struct jt_process_set *set, const struct jt_process_stat *found, size_t count)
{
    pid_t self = getpid();
    for (bool grew = true; grew;) {
        grew = false;
        for (const struct jt_process_stat *p = found; p < found + count; p++) {
            if (jt_process_set_has(set, p->pid) || (p->parent != self && !jt_process_set_has(set, p->parent)))
                continue;
            jt_process_set_add(set, p->pid);
            grew = true;
        }
    }
}

void jt_descendants_search(struct jt_descendants *family)
{
    if (!anything_forked(family)) /* listing /proc is the expensive part */
        return;
    jt_auto(jt_pids) all = { 0 };
    jt_auto(jt_pids) others_before = family->others;
    jt_autofree struct jt_process_stat *found = NULL;
    size_t count = 0;
    family->others = (struct jt_pids){ 0 };
    jt_pids_list(&all, family->proc, ".");
    for (size_t i = 0; i < all.count; i++) {
        struct jt_process_stat stat;
        if (jt_process_set_has(family->set, all.items[i]))
            continue;
        if (jt_pids_have(&others_before, all.items[i]))
            jt_pids_add(&family->others, all.items[i]);
        else if (jt_process_stat_read(family->proc, all.items[i], &stat))
            *JT_PUSH(found, count) = stat;
    }
    adopt(family->set, found, count);
    for (const struct jt_process_stat *p = found; p < found + count; p++) {
        if (jt_process_set_has(family->set, p->pid))
            continue;
        if (p->parent == 0 || kill(p->parent, 0) == 0 || errno != ESRCH)
            jt_pids_add(&family->others, p->pid);
        else /* its parent ended before it could be read, so the next search may find that it is ours */
            family->newest_pid = 0;
    }
    jt_pids_sort_unique(&family->others);
}

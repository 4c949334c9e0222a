#include "collector/process/child.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "lib/base/memory.h"
#include "lib/base/number.h"
#include "lib/base/units.h"

static void restore_signals(const struct jt_child *child)
{
    sigaction(SIGCHLD, &child->old_child_action, NULL);
    sigprocmask(SIG_SETMASK, &child->old_mask, NULL);
}

int jt_child_start(struct jt_child *child, char *const argv[], struct jt_error *err)
{
    static const int caught[] = { SIGCHLD, SIGHUP,  SIGINT, SIGQUIT,  SIGTERM, SIGUSR1, SIGUSR2,   SIGALRM, SIGXCPU,
                                  SIGXFSZ, SIGPIPE, SIGURG, SIGWINCH, SIGABRT, SIGPROF, SIGVTALRM, SIGPWR,  SIGIO };
    *child = (struct jt_child){ 0 };
    sigemptyset(&child->caught);
    for (size_t i = 0; i < JT_COUNT(caught); i++)
        sigaddset(&child->caught, caught[i]);
    for (int number = SIGRTMIN; number <= SIGRTMAX; number++)
        sigaddset(&child->caught, number);
    int report[2], errnum = 0; /* closed by a good exec */
    if (pipe2(report, O_CLOEXEC) < 0)
        return jt_fail_errno(err, "cannot run %s", argv[0]);
    sigprocmask(SIG_BLOCK, &child->caught, &child->old_mask);
    sigaction(SIGCHLD, &(struct sigaction){ .sa_handler = SIG_DFL }, &child->old_child_action);
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    child->pid = fork();
    if (child->pid == 0) {
        restore_signals(child);
        execvp(argv[0], argv);
        jt_file_write_fd(report[1], &(int){ errno }, sizeof(int));
        _exit(127);
    }
    if (child->pid < 0)
        errnum = errno;
    close(report[1]);
    if (child->pid > 0 && read(report[0], &errnum, sizeof errnum) > 0)
        waitpid(child->pid, NULL, 0);
    close(report[0]);
    if (!errnum)
        return 0;
    jt_child_release(child);
    errno = errnum;
    return jt_fail_errno(err, "cannot run %s", argv[0]);
}

static int64_t microseconds(struct timeval time)
{
    return time.tv_sec * JT_MILLION + time.tv_usec;
}

static void reap(struct jt_child *child, struct jt_tree *tree)
{
    struct rusage usage;
    int status;
    for (siginfo_t info = { 0 };
         waitid(P_ALL, 0, &info, WEXITED | WNOHANG | WNOWAIT | __WALL) == 0 && info.si_pid;) {
        pid_t pid = info.si_pid;
        bool ours = pid == child->pid || !jt_pids_have(&tree->strangers, pid);
        if (ours)
            jt_tree_last_look(tree, pid);
        if (wait4(pid, &status, WNOHANG | __WALL, &usage) != pid)
            return;
        if (!ours)
            continue;
        child->reaped.used_us += microseconds(usage.ru_utime) + microseconds(usage.ru_stime);
        child->reaped.system_us += microseconds(usage.ru_stime);
        child->highest_resident = jt_max(child->highest_resident, usage.ru_maxrss * JT_KIB);
        if (pid == child->pid) {
            child->ended = true;
            child->status = status;
        }
    }
}

/* The terminal signals the whole foreground group, so the command has those already. A hang-up goes only to the
 * session's leader; and SIGPIPE or SIGXFSZ from ourselves is about our own writes. */
static bool is_for_the_command(const siginfo_t *info)
{
    if (info->si_code == SI_KERNEL)
        return info->si_signo == SIGALRM || (info->si_signo == SIGHUP && getsid(0) == getpid());
    return info->si_pid != getpid();
}

void jt_child_wait(struct jt_child *child, int64_t wait_ms, struct jt_tree *tree)
{
    int64_t deadline = jt_monotonic_ms() + wait_ms;
    for (int64_t left = wait_ms; !child->ended && left > 0; left = deadline - jt_monotonic_ms()) {
        siginfo_t info;
        int number =
            sigtimedwait(&child->caught, &info, &(struct timespec){ left / 1000, left % 1000 * JT_MILLION });
        if (number == SIGCHLD)
            reap(child, tree);
        else if (number > 0 && info.si_code == SI_KERNEL && getpgid(child->pid) == child->pid)
            kill(-child->pid, number); /* as timeout(1) does, it has left the group that the terminal signals */
        else if (number > 0 && is_for_the_command(&info))
            kill(child->pid, number);
    }
}

void jt_child_release(struct jt_child *child)
{
    prctl(PR_SET_CHILD_SUBREAPER, 0);
    /* What is still pending was meant for the command, and must not cost it its report. */
    while (sigtimedwait(&child->caught, NULL, &(struct timespec){ 0 }) > 0)
        ;
    restore_signals(child);
}

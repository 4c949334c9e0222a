#include "collector/process/wrapper.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "collector/device/gpus.h"
#include "collector/process/allowance.h"
#include "collector/process/huge_pages.h"
#include "collector/process/process_set.h"
#include "lib/base/file.h"
#include "lib/base/memory.h"
#include "lib/base/units.h"

/* Memory is read often, since the kernel does not keep its peak for us. How often follows from a budget of our own
 * CPU time: one part in BUDGET of the time that passes, and a little to start with. */
enum { BUDGET = 200, START_CREDIT_US = 30000, MOST_CREDIT_US = 200000 };
enum { FIRST_PAUSE = 10, USUAL_PAUSE = 100, LONGEST_PAUSE = 5000 };
/* The ranks of a job write their previews to one directory of a shared file system, so only a few may do it often.
 */
enum { BETWEEN_PREVIEWS = 3000, QUICK_RANKS = 32, BETWEEN_SLOW_PREVIEWS = 30000 };

struct wrapper {
    const struct jt_wrapping *wrapping;
    struct jt_recorder recorder;
    int proc;
    pid_t command;
    sigset_t caught, old_mask;
    struct sigaction old_child_action;

    struct jt_process_set *processes;
    struct jt_programs *programs;
    struct jt_pids others;      /* sorted: processes that are known not to descend from the command */
    int64_t newest_pid;         /* of the whole system, at the last search */
    struct jt_sample reaped;    /* as wait4 reported it */
    struct jt_sample io_before; /* of children that this process had waited for before it became jobtally */
    bool sees_storage;
    int64_t highest_resident;
    struct jt_huge_pages huge_pages;
    /* A wrapper cannot tell who else is on the node, so of the node's devices it reads only GPUs. */
    struct jt_gpus *node_gpus;
    struct jt_job_gpus *gpus;
    int64_t gpus_due_at;
    int64_t credit_us, own_cpu_us, charged_at;
};

/* Counters that are unknown in `part` stay as they are. */
static void subtract(struct jt_sample *sample, struct jt_sample part)
{
    for (unsigned metric = 0; metric < JT_SAMPLE_SLOTS; metric++)
        if (jt_known(sample->of[metric]))
            sample->of[metric] = jt_max(sample->of[metric] - jt_or(part.of[metric], 0), 0);
}

/* Our process's figures less those of its threads leaves those of the children that it has waited for. */
static struct jt_sample read_reaped_io(int proc)
{
    char text[512];
    ssize_t length = jt_file_peek(proc, "thread-self/io", text, sizeof text);
    if (length <= 0)
        return jt_sample_unknown();
    struct jt_sample thread = jt_process_parse_io(text);
    thread.of[JT_IO_SYSCALL_READ] += length; /* the first reading is in the second, but not in itself */
    thread.of[JT_IO_READ_CALLS]++;
    jt_file_peek(proc, "self/io", text, sizeof text);
    struct jt_sample io = jt_process_parse_io(text);
    subtract(&io, thread);
    /* NVML's threads are read last, so that the result errs on the small side. */
    jt_auto(jt_pids) threads = { 0 };
    jt_pids_list(&threads, proc, "self/task");
    for (size_t i = 0; i < threads.count; i++) {
        char path[32];
        snprintf(path, sizeof path, "self/task/%d/io", threads.items[i]);
        if (threads.items[i] != getpid() && jt_file_peek(proc, path, text, sizeof text) > 0)
            subtract(&io, jt_process_parse_io(text));
    }
    return io;
}

static void catch_signals(struct wrapper *w)
{
    static const int caught[] = { SIGCHLD, SIGHUP,  SIGINT, SIGQUIT,  SIGTERM, SIGUSR1, SIGUSR2,   SIGALRM, SIGXCPU,
                                  SIGXFSZ, SIGPIPE, SIGURG, SIGWINCH, SIGABRT, SIGPROF, SIGVTALRM, SIGPWR,  SIGIO };
    sigemptyset(&w->caught);
    for (size_t i = 0; i < JT_COUNT(caught); i++)
        sigaddset(&w->caught, caught[i]);
    for (int number = SIGRTMIN; number <= SIGRTMAX; number++)
        sigaddset(&w->caught, number);
    sigprocmask(SIG_BLOCK, &w->caught, &w->old_mask);
    sigaction(SIGCHLD, &(struct sigaction){ .sa_handler = SIG_DFL }, &w->old_child_action);
}

static void restore_signals(const struct wrapper *w)
{
    sigaction(SIGCHLD, &w->old_child_action, NULL);
    sigprocmask(SIG_SETMASK, &w->old_mask, NULL);
}

/* Returns 0 or an errno value. */
static int spawn(struct wrapper *w, char *const argv[])
{
    int report[2]; /* closed by a good exec */
    if (pipe2(report, O_CLOEXEC) < 0)
        return errno;
    w->command = fork();
    if (w->command == 0) {
        restore_signals(w);
        execvp(argv[0], argv);
        jt_file_write_fd(report[1], &(int){ errno }, sizeof(int));
        _exit(127);
    }
    int errnum = w->command < 0 ? errno : 0;
    close(report[1]);
    if (w->command > 0 && read(report[0], &errnum, sizeof errnum) > 0)
        waitpid(w->command, NULL, 0);
    close(report[0]);
    return errnum;
}

static void stop_reaping(struct wrapper *w)
{
    prctl(PR_SET_CHILD_SUBREAPER, 0);
    /* A pending signal was meant for the command, and must not end us before the report is written. */
    while (sigtimedwait(&w->caught, NULL, &(struct timespec){ 0 }) > 0)
        continue;
    restore_signals(w);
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
static bool reap(struct wrapper *w, int *command_status)
{
    bool ended = false;
    siginfo_t child = { 0 };
    while (waitid(P_ALL, 0, &child, WEXITED | WNOHANG | WNOWAIT | __WALL) == 0 && child.si_pid) {
        bool is_command = child.si_pid == w->command;
        bool counts = is_command || !jt_pids_have(&w->others, child.si_pid);
        struct rusage usage;
        if (counts)
            jt_process_set_credit_ended(w->processes, child.si_pid);
        if (wait4(child.si_pid, is_command ? command_status : NULL, WNOHANG | __WALL, &usage) != child.si_pid)
            break;
        if (counts)
            add_usage(&w->reaped, &usage);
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

/* Meanwhile it reaps orphans and passes signals on. Returns true, with the wait status, once the command has ended.
 */
static bool wait_for_command(struct wrapper *w, int64_t wait_ms, int *status)
{
    int64_t deadline = jt_monotonic_ms() + wait_ms;
    for (int64_t left = wait_ms; left > 0; left = deadline - jt_monotonic_ms()) {
        siginfo_t info;
        struct timespec timeout = { left / 1000, left % 1000 * JT_MILLION };
        int number = sigtimedwait(&w->caught, &info, &timeout);
        if (number == SIGCHLD && reap(w, status))
            return true;
        if (number < 0 || number == SIGCHLD)
            continue;
        if (info.si_code == SI_KERNEL && getpgid(w->command) == w->command)
            kill(-w->command, number); /* like timeout(1), it has left the group that the terminal signals */
        else if (is_for_the_command(&info))
            kill(w->command, number);
    }
    return false;
}

/* The last word of loadavg is the newest pid of the system. */
static bool anything_forked(struct wrapper *w)
{
    char text[128];
    jt_file_peek(w->proc, "loadavg", text, sizeof text);
    const char *last = strrchr(text, ' ');
    int64_t before = w->newest_pid;
    w->newest_pid = last ? jt_keyed_number(last, " ") : 0;
    return w->newest_pid <= 0 || w->newest_pid != before;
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

static void find_descendants(struct wrapper *w)
{
    if (!anything_forked(w)) /* listing /proc is the expensive part */
        return;
    jt_auto(jt_pids) all = { 0 };
    jt_auto(jt_pids) others_before = w->others;
    jt_autofree struct jt_process_stat *found = NULL;
    size_t count = 0;
    w->others = (struct jt_pids){ 0 };
    jt_pids_list(&all, w->proc, ".");
    for (size_t i = 0; i < all.count; i++) {
        struct jt_process_stat stat;
        if (jt_process_set_has(w->processes, all.items[i]))
            continue;
        if (jt_pids_have(&others_before, all.items[i]))
            jt_pids_add(&w->others, all.items[i]);
        else if (jt_process_stat_read(w->proc, all.items[i], &stat))
            *JT_PUSH(found, count) = stat;
        else if (errno == ETIMEDOUT) /* it may be ours */
            w->newest_pid = 0;
    }
    adopt(w->processes, found, count);
    for (const struct jt_process_stat *p = found; p < found + count; p++) {
        if (jt_process_set_has(w->processes, p->pid))
            continue;
        if (p->parent == 0 || kill(p->parent, 0) == 0 || errno != ESRCH)
            jt_pids_add(&w->others, p->pid);
        else /* its parent ended before it could be read, so the next search may find that it is ours */
            w->newest_pid = 0;
    }
    jt_pids_sort_unique(&w->others);
}

/* Returns the CPU time that we have used since the last call, but for what has a budget of its own. */
static int64_t charge_budget(struct wrapper *w)
{
    int64_t now = jt_monotonic_ms();
    int64_t spent =
        jt_cpu_clock_us(CLOCK_PROCESS_CPUTIME_ID) - jt_process_set_copies_cost(w->processes) - w->own_cpu_us;
    w->credit_us = jt_min(w->credit_us + (now - w->charged_at) * 1000 / BUDGET, MOST_CREDIT_US) - spent;
    w->own_cpu_us += spent;
    w->charged_at = now;
    return spent;
}

static void read_memory(struct wrapper *w)
{
    find_descendants(w);
    struct jt_sample memory = jt_process_set_read_memory(w->processes, w->credit_us > 0);
    jt_recorder_note(&w->recorder, JT_MEMORY_NEED, 0, memory.of[JT_MEMORY_NEED]);
    w->highest_resident = jt_max(w->highest_resident, memory.of[JT_MEMORY_BOUND]);
    jt_auto(jt_pids) pids = { 0 };
    jt_process_set_list(w->processes, &pids);
    int64_t huge = jt_huge_pages_held(&w->huge_pages, w->proc, &pids, &w->recorder);
    jt_recorder_note(&w->recorder, JT_MEMORY_HUGE, 0, huge);
}

enum occasion { FOR_SAMPLE, FOR_PREVIEW, FOR_THE_END };

static void read_totals(struct wrapper *w, enum occasion occasion)
{
    bool with_threads = occasion == FOR_SAMPLE;
    struct jt_sample total = read_reaped_io(w->proc);
    subtract(&total, w->io_before);
    jt_sample_add(&total, &w->reaped);
    jt_process_set_ask(w->processes, with_threads && w->credit_us > 0, NULL);
    struct jt_sample living = jt_process_set_read(w->processes);
    bool has_io = jt_known(total.of[JT_IO_SYSCALL_READ]);
    jt_sample_add(&total, &living);
    jt_programs_credit_rest(w->programs, jt_or(total.of[JT_CPU_USED], 0), occasion == FOR_THE_END);
    total.of[JT_MEMORY_BOUND] = jt_max(total.of[JT_MEMORY_BOUND], w->highest_resident);
    if (!w->sees_storage)
        total.of[JT_IO_READ] = total.of[JT_IO_WRITE] = JT_UNKNOWN;
    if (with_threads)
        jt_process_set_count_threads(w->processes, &total);
    for (unsigned metric = 0; metric < JT_SAMPLE_SLOTS; metric++)
        if (has_io || !jt_metrics[metric].process_io)
            jt_recorder_note(&w->recorder, metric, 0, total.of[metric]);
}

/* Between samples, the GPUs are polled once a second. */
static void read_gpus(struct wrapper *w, bool sampling)
{
    int64_t now = jt_monotonic_ms();
    if (!sampling && now < w->gpus_due_at)
        return;
    w->gpus_due_at = now + JT_SECOND;
    jt_auto(jt_pids) pids = { 0 };
    jt_process_set_list(w->processes, &pids);
    jt_gpus_poll(w->node_gpus, now);
    jt_job_gpus_note(w->gpus, sampling ? &pids : NULL, &w->recorder, now);
}

static void hand_over(struct wrapper *w, void (*write_records)(struct jt_recorder *, struct jt_buffer *))
{
    jt_auto(jt_buffer) records = { 0 };
    write_records(&w->recorder, &records);
    w->wrapping->keep(w->wrapping->context, &records);
}

static void hand_over_preview(struct wrapper *w)
{
    jt_auto(jt_buffer) records = { 0 };
    jt_recorder_preview(&w->recorder, &records);
    w->wrapping->preview(w->wrapping->context, &records);
}

/* Returns the command's wait status. */
static int follow(struct wrapper *w, int64_t ship_interval)
{
    int64_t began = jt_monotonic_ms(), pause = FIRST_PAUSE;
    int64_t between_previews = w->wrapping->rank >= QUICK_RANKS ? BETWEEN_SLOW_PREVIEWS : BETWEEN_PREVIEWS;
    int64_t ship_at = began + JT_SECOND, preview_at = began + between_previews;
    int status = 0;
    while (!wait_for_command(w, pause, &status)) {
        read_memory(w);
        bool sampling = jt_recorder_is_due(&w->recorder);
        read_gpus(w, sampling);
        if (sampling) {
            read_totals(w, FOR_SAMPLE);
            jt_recorder_sample(&w->recorder);
        }
        if (jt_monotonic_ms() >= ship_at) {
            hand_over(w, jt_recorder_flush);
            ship_at = jt_monotonic_ms() + ship_interval;
        }
        if (jt_monotonic_ms() >= preview_at) {
            if (!sampling)
                read_totals(w, FOR_PREVIEW);
            hand_over_preview(w);
            preview_at = jt_monotonic_ms() + between_previews;
        }
        bool was_in_debt = w->credit_us <= 0;
        int64_t spent = charge_budget(w);
        pause = jt_min(FIRST_PAUSE + (jt_monotonic_ms() - began) / 10, USUAL_PAUSE);
        /* In debt, the expensive readings stop. If the cheap ones cost too much as well, the pauses grow by enough
         * to pay the debt back. */
        if (was_in_debt && w->credit_us <= 0)
            pause = jt_min(jt_max(pause, spent * BUDGET / 700), LONGEST_PAUSE);
    }
    return status;
}

static bool has_living_process(const struct wrapper *w)
{
    jt_auto(jt_pids) pids = { 0 };
    jt_process_set_list(w->processes, &pids);
    for (size_t i = 0; i < pids.count; i++) {
        struct jt_process_stat stat;
        if (jt_process_stat_read(w->proc, pids.items[i], &stat) && (stat.state != 'Z' || stat.threads > 1))
            return true;
    }
    return false;
}

/* Closing our copy lets the other end of a pipe learn when the command closes its own. */
static void release_stream(int stream)
{
    int null = open("/dev/null", O_RDWR | O_CLOEXEC);
    dup2(null, stream);
    jt_close(null);
}

/* The GPUs are opened only now, since the command must inherit nothing from a driver. */
static int measure(struct wrapper *w, const struct jt_settings *settings)
{
    static const struct jt_series no_totals;
    struct jt_event *facts = &w->recorder.facts;
    w->credit_us = START_CREDIT_US;
    w->own_cpu_us = jt_cpu_clock_us(CLOCK_PROCESS_CPUTIME_ID);
    w->charged_at = jt_monotonic_ms();
    release_stream(STDIN_FILENO);
    if (!w->wrapping->keeps_stdout)
        release_stream(STDOUT_FILENO);
    w->node_gpus = jt_gpus_new(settings, true);
    w->gpus = jt_job_gpus_new(w->node_gpus, &no_totals);
    jt_autofree char *given = jt_allowance_gpus(settings);
    if (given)
        jt_job_gpus_assign(w->gpus, given, &w->recorder, jt_monotonic_ms());

    int status = follow(w, settings->number[JT_SET_SHIP_INTERVAL]);
    read_memory(w); /* this finds what the command left running */
    read_gpus(w, true);
    read_totals(w, FOR_THE_END);
    facts->left_running = has_living_process(w);
    facts->exit_signal = WIFSIGNALED(status) ? WTERMSIG(status) : JT_UNKNOWN;
    facts->exit_code = WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
    hand_over(w, jt_recorder_finish);
    jt_job_gpus_free(w->gpus);
    jt_gpus_free(w->node_gpus);
    return status;
}

static void take_first_sample(struct jt_recorder *recorder, const struct jt_wrapping *wrapping,
                              const struct jt_settings *settings)
{
    jt_recorder_init(recorder, &wrapping->subject, settings->number[JT_SET_INTERVAL]);
    jt_allowance_cpus(settings, wrapping->cpus, &recorder->facts);
    recorder->facts.name = jt_text_utf8(wrapping->name);
    recorder->facts.uid = geteuid();
    recorder->facts.rank = wrapping->rank;
    recorder->facts.joins = wrapping->joins;
    recorder->facts.memory_limit_bytes = wrapping->memory_bytes;
    jt_recorder_note(recorder, JT_CPU_USED, 0, 0);
    jt_recorder_note(recorder, JT_CPU_SYSTEM, 0, 0);
    jt_recorder_sample(recorder);
}

int jt_wrap_command(const struct jt_wrapping *wrapping, const struct jt_settings *settings, struct jt_error *err)
{
    /* This is not proc_root, which may show another pid namespace than the one that our children are in. */
    struct wrapper w = { wrapping, .proc = jt_dir_open(AT_FDCWD, "/proc"), .reaped = jt_sample_unknown() };
    w.programs = jt_programs_new(&w.recorder);
    w.processes = jt_process_set_new(w.proc, w.programs, true);
    struct jt_mounted mounted = jt_proc_mounted(w.proc);
    w.sees_storage = !mounted.gpfs;
    take_first_sample(&w.recorder, wrapping, settings);
    w.recorder.facts.has_lustre = mounted.lustre;
    w.io_before = read_reaped_io(w.proc);
    /* No process that is there already is the command's, not even a child left by whatever exec'd us. */
    jt_pids_list(&w.others, w.proc, ".");
    catch_signals(&w);
    prctl(PR_SET_CHILD_SUBREAPER, 1);

    int errnum = spawn(&w, wrapping->argv);
    int status = errnum ? -1 : measure(&w, settings);
    stop_reaping(&w);
    jt_pids_free(&w.others);
    jt_process_set_free(w.processes);
    jt_programs_free(w.programs);
    jt_recorder_free(&w.recorder);
    jt_close(w.proc);
    return errnum ? jt_fail(err, errnum, "cannot run %s: %s", wrapping->argv[0], strerror(errnum)) : status;
}

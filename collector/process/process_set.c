#include "collector/process/process_set.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "collector/process/copies.h"
#include "lib/base/file.h"
#include "lib/base/memory.h"
#include "lib/base/units.h"

#define NEGLIGIBLE (4 * JT_MIB)
#define STALE (5 * JT_SECOND)                             /* sharing can change without changing a resident size */
enum { PROGRAM_BYTES_MAX = 64, STATUS_BYTES_MAX = 8192 }; /* a status starts with the groups, which may be many */

struct process {
    struct jt_process_stat stat; /* first, for jt_pid_compare; `started` is unknown until it is read */
    bool gone;
    enum jt_process_reply reply; /* to the last reading; without an answer, its figures are older */
    bool reaper_counts;          /* if it leaves as an orphan, a reaper outside the set has its figures */
    struct jt_sample counters;
    char program[PROGRAM_BYTES_MAX + 1]; /* empty until it is needed */
    int64_t ready, blocked;              /* threads; unknown if they were not counted */
    int64_t credited_us;                 /* of its own CPU time, to a program */

    bool shares_pages; /* with its parent, as far as we know */
    unsigned memory_readings;
    int64_t anonymous, shared;           /* resident bytes */
    int64_t anonymous_of_others;         /* the part of `anonymous` that is counted in other processes */
    int64_t faults, anonymous_at_faults; /* when its page faults were last read */
    int64_t faulted, just_faulted;       /* as in struct jt_copy_hints */
};

/* For the guard's helper, which gets a copy of the process. */
struct reading {
    struct jt_process_request request;
    struct process process;
    bool with_clock, may_list;
    struct jt_sample counters;
};

struct jt_process_set {
    int proc;
    struct jt_programs *programs;
    bool subreaper, reaper_outside, had_orphan;
    pid_t reaper;
    struct process *processes; /* by pid */
    size_t count;
    struct reading *readings; /* one for each process, from when they are asked for until they are taken in */
    struct jt_sample departed;
    struct correction {
        int64_t shared;   /* shared memory, each page once */
        int64_t resident; /* the plain sum of resident sizes at that time */
        int64_t at;       /* monotonic */
    } correction;
    struct jt_copies copies;
    bool shares_much; /* anonymous memory, at the last reading */
    int64_t peak;
};

struct jt_process_set *jt_process_set_new(int proc, struct jt_programs *programs, bool subreaper)
{
    struct jt_process_set *set = jt_alloc(1, sizeof *set);
    *set = (struct jt_process_set){ proc, programs, subreaper, subreaper, .departed = jt_sample_unknown() };
    return set;
}

void jt_process_set_free(struct jt_process_set *set)
{
    free(set->processes);
    free(set);
}

static struct process *find(const struct jt_process_set *set, pid_t pid)
{
    return set->count ? bsearch(&pid, set->processes, set->count, sizeof *set->processes, jt_pid_compare) : NULL;
}

bool jt_process_set_has(const struct jt_process_set *set, pid_t pid)
{
    return find(set, pid);
}

void jt_process_set_add(struct jt_process_set *set, pid_t pid)
{
    if (find(set, pid))
        return;
    struct process *place = JT_PUSH(set->processes, set->count);
    for (; place > set->processes && place[-1].stat.pid > pid; place--)
        place[0] = place[-1];
    *place = (struct process){ .stat = { .pid = pid, .started = JT_UNKNOWN },
                               .reaper_counts = set->reaper_outside,
                               .counters = jt_sample_unknown(),
                               .shares_pages = set->subreaper };
}

void jt_process_set_list(const struct jt_process_set *set, struct jt_pids *pids)
{
    for (size_t i = 0; i < set->count; i++)
        jt_pids_add(pids, set->processes[i].stat.pid);
}

void jt_process_set_reaper(struct jt_process_set *set, pid_t reaper)
{
    set->reaper = reaper;
    set->reaper_outside = !reaper;
}

struct jt_sample *jt_process_set_departed(struct jt_process_set *set)
{
    return &set->departed;
}

bool jt_process_set_had_orphan(const struct jt_process_set *set)
{
    return set->had_orphan;
}

/* Whether the figures of a process that has gone will show up in those of an ancestor or of the reaper. */
static bool is_inherited(const struct jt_process_set *set, const struct process *gone)
{
    const struct process *ancestor = find(set, gone->stat.parent);
    /* If such a parent has gone too, the child may have outlived it, and been reaped by another. The collector then
     * takes the lower sum. A subreaper knows, since it reads each orphan before reaping it. */
    if (ancestor && ancestor->stat.ignores_children && (!ancestor->gone || set->subreaper))
        return false;
    for (size_t steps = 0; ancestor && steps < set->count; steps++) {
        if (!ancestor->gone)
            return true;
        ancestor = find(set, ancestor->stat.parent);
    }
    return gone->reaper_counts;
}

static void drop_gone(struct jt_process_set *set)
{
    for (const struct process *p = set->processes; p < set->processes + set->count; p++)
        if (p->gone && !is_inherited(set, p))
            jt_sample_add(&set->departed, &p->counters);
    size_t kept = 0;
    for (size_t i = 0; i < set->count; i++)
        if (!set->processes[i].gone)
            set->processes[kept++] = set->processes[i];
    set->count = kept;
}

/* Only the executable's file name is kept. An ended process has no executable, so the kernel's name stands in. */
static void name_program(int proc, struct process *process)
{
    char link[32], path[PATH_MAX];
    snprintf(link, sizeof link, "%d/exe", process->stat.pid);
    ssize_t length = readlinkat(proc, link, path, sizeof path - 1);
    path[length < 0 ? 0 : length] = '\0';
    if (jt_text_ends_with(path, " (deleted)"))
        *strrchr(path, ' ') = '\0';
    const char *name = *basename(path) ? basename(path) : process->stat.name;
    snprintf(process->program, sizeof process->program, "%.*s", PROGRAM_BYTES_MAX, *name ? name : "?");
}

static struct reading reading_of(const struct jt_process_set *set, const struct process *process)
{
    return (struct reading){
        { set->proc, process->stat.pid }, *process, set->subreaper, .counters = jt_sample_unknown()
    };
}

/* The process is also gone if its pid is another's by now. */
static void read_stat(void *request)
{
    struct reading *reading = request;
    struct process *process = &reading->process;
    struct jt_process_stat stat;
    clockid_t clock;
    process->gone = !jt_process_stat_read(reading->request.proc, process->stat.pid, &stat) ||
                    stat.started != jt_or(process->stat.started, stat.started);
    if (process->gone)
        return;
    if (reading->with_clock && clock_getcpuclockid(stat.pid, &clock) == 0)
        stat.own_cpu_us = jt_or(jt_cpu_clock_us(clock), stat.own_cpu_us);
    if (strcmp(stat.name, process->stat.name) != 0) /* it may have started another program */
        process->program[0] = '\0';
    process->stat = stat;
    if (!*process->program && stat.own_cpu_us > process->credited_us)
        name_program(reading->request.proc, process);
}

static void read_counters(void *request)
{
    struct reading *reading = request;
    const struct jt_process_stat *stat = &reading->process.stat;
    read_stat(reading);
    if (reading->process.gone)
        return;
    char text[512];
    jt_process_peek(reading->request.proc, stat->pid, "io", text, sizeof text);
    reading->counters = jt_process_parse_io(text);
    reading->counters.of[JT_CPU_USED] = stat->own_cpu_us + stat->children_cpu_us;
    reading->counters.of[JT_CPU_SYSTEM] = stat->system_us;
    struct jt_sample threads = jt_sample_unknown();
    if (!reading->may_list && stat->threads > 1) {
        reading->process.ready = reading->process.blocked = JT_UNKNOWN;
        return;
    }
    jt_process_count_threads(reading->request.proc, stat, &threads);
    reading->process.ready = jt_or(threads.of[JT_THREADS_READY], 0);
    reading->process.blocked = jt_or(threads.of[JT_THREADS_BLOCKED], 0);
}

static void credit_program(const struct jt_process_set *set, struct process *process)
{
    if (process->stat.own_cpu_us <= process->credited_us || !*process->program)
        return;
    jt_programs_credit(set->programs, process->program, process->stat.own_cpu_us - process->credited_us);
    process->credited_us = process->stat.own_cpu_us;
}

void jt_process_set_credit_ended(struct jt_process_set *set, pid_t pid)
{
    jt_process_set_add(set, pid);
    struct process *process = find(set, pid);
    if (!process)
        return;
    struct reading reading = reading_of(set, process);
    jt_guard_ask(read_stat, &reading, 1, sizeof reading, NULL);
    jt_guard_wait();
    if (reading.process.gone)
        return;
    *process = reading.process;
    credit_program(set, process);
}

/* A zombie's figures are final. And every srun leaves an idle helper behind for a moment, which loses nothing. */
static bool is_working_orphan(const struct jt_process_set *set, const struct process *process)
{
    const int64_t *used = process->counters.of;
    bool working = process->stat.state != 'Z' && (used[JT_CPU_USED] > 0 || used[JT_IO_WRITE] > 0);
    return working && process->stat.parent != set->reaper && !find(set, process->stat.parent);
}

void jt_process_set_ask(struct jt_process_set *set, bool may_list, int64_t *cost_us)
{
    set->readings = jt_alloc(set->count, sizeof *set->readings);
    for (size_t i = 0; i < set->count; i++) {
        set->readings[i] = reading_of(set, &set->processes[i]);
        set->readings[i].may_list = may_list && set->processes[i].stat.pid != set->reaper;
    }
    jt_guard_ask(read_counters, set->readings, set->count, sizeof *set->readings, cost_us);
}

struct jt_sample jt_process_set_read(struct jt_process_set *set)
{
    jt_guard_wait();
    jt_autofree struct reading *readings = set->readings;
    set->readings = NULL;
    for (size_t i = 0; i < set->count; i++) {
        set->processes[i] = readings[i].process;
        set->processes[i].reply = readings[i].request.reply;
    }
    /* A process that ended during those reads may be in its parent's figures too. Its reading is dropped, because
     * the next one makes up for a sum that is too low, while a counter can never come down. */
    for (size_t i = 0; i < set->count; i++) {
        struct process *p = &set->processes[i];
        p->gone = p->gone || (set->count > 1 && !jt_known(jt_process_owner(set->proc, p->stat.pid)));
        if (p->gone || p->reply != JT_PROCESS_ANSWERED)
            continue;
        jt_sample_raise(&p->counters, &readings[i].counters);
        p->reaper_counts = set->reaper_outside;
        if (p->stat.pid == set->reaper)
            continue;
        set->had_orphan |= set->reaper && is_working_orphan(set, p);
        credit_program(set, p);
    }
    drop_gone(set);
    struct jt_sample total = set->departed;
    for (size_t i = 0; i < set->count; i++)
        jt_sample_add(&total, &set->processes[i].counters);
    return total;
}

enum jt_process_reply jt_process_set_worst_reply(const struct jt_process_set *set)
{
    enum jt_process_reply worst = JT_PROCESS_ANSWERED;
    for (size_t i = 0; i < set->count; i++)
        if (set->processes[i].reply > worst)
            worst = set->processes[i].reply;
    return worst;
}

void jt_process_set_count_threads(const struct jt_process_set *set, struct jt_sample *sample)
{
    int64_t ready = JT_UNKNOWN, blocked = JT_UNKNOWN;
    for (const struct process *p = set->processes; p < set->processes + set->count; p++) {
        bool answered = p->reply == JT_PROCESS_ANSWERED;
        if (p->stat.pid == set->reaper)
            continue;
        if (answered && !jt_known(p->ready))
            return;
        ready = jt_add(ready, answered ? p->ready : 0);
        blocked = jt_add(blocked, answered ? p->blocked : 1);
    }
    sample->of[JT_THREADS_READY] = jt_add(sample->of[JT_THREADS_READY], ready);
    sample->of[JT_THREADS_BLOCKED] = jt_add(sample->of[JT_THREADS_BLOCKED], blocked);
}

int64_t jt_process_set_largest(const struct jt_process_set *set)
{
    int64_t largest = 0;
    for (size_t i = 0; i < set->count; i++)
        largest = jt_max(largest, set->processes[i].stat.resident_bytes);
    return largest;
}

/* Resident sizes are cheap to read, but count a shared page in every process. Proportional sizes are right, but
 * cost milliseconds per gigabyte and wait for the process's memory lock. So resident sizes are read often, and
 * corrected by the last reading of the proportional ones. */

/* From a line such as "RssAnon: 12 kB"; 0 if there is none. */
static int64_t bytes_in(const char *text, const char *key)
{
    return jt_or(jt_keyed_number(text, key), 0) * JT_KIB;
}

/* Once the main thread has ended, only the other threads' files show the process's memory. */
static bool read_status(int proc, pid_t pid, char status[STATUS_BYTES_MAX])
{
    if (jt_process_peek(proc, pid, "status", status, STATUS_BYTES_MAX) <= 0)
        return false;
    if (strstr(status, "RssAnon:") || jt_keyed_number(status, "Threads:") <= 1)
        return true;
    char path[32];
    jt_auto(jt_pids) threads = { 0 };
    snprintf(path, sizeof path, "%d/task", pid);
    jt_pids_list(&threads, proc, path);
    for (size_t i = 0; i < threads.count && !strstr(status, "RssAnon:"); i++) {
        snprintf(path, sizeof path, "task/%d/status", threads.items[i]);
        jt_process_peek(proc, pid, path, status, STATUS_BYTES_MAX);
    }
    return true;
}

/* A fault that makes the process no larger may have copied a page. A fork begins with its parent's size. */
static void note_faults(struct process *process, int64_t faults)
{
    bool inherited = process->shares_pages && process->memory_readings == 1;
    int64_t growth = inherited ? 0 : jt_max(process->anonymous - process->anonymous_at_faults, 0);
    process->just_faulted = jt_max((faults - process->faults) * getpagesize() - growth, 0);
    process->faulted += process->just_faulted;
    process->faults = faults;
    process->anonymous_at_faults = process->anonymous;
}

/* Returns the highest resident size that the process has had. */
static int64_t read_resident(const struct jt_process_set *set, struct process *process)
{
    char status[STATUS_BYTES_MAX];
    struct jt_process_stat stat;
    process->gone = !read_status(set->proc, process->stat.pid, status);
    process->anonymous = bytes_in(status, "RssAnon:");
    process->shared = bytes_in(status, "RssShmem:");
    process->stat.parent = (pid_t)jt_or(jt_keyed_number(status, "PPid:"), process->stat.parent);
    process->memory_readings++;
    process->just_faulted = 0;
    bool may_copy = process->shares_pages || (set->shares_much && process->anonymous > NEGLIGIBLE);
    if (!may_copy || !jt_process_stat_read(set->proc, process->stat.pid, &stat))
        return bytes_in(status, "VmHWM:");
    /* The flag is read after the memory, so that an exec in between errs on the small side. */
    if (process->shares_pages && !stat.forked) {
        process->shares_pages = false;
        process->anonymous_of_others = 0;
        return read_resident(set, process);
    }
    note_faults(process, stat.faults);
    return bytes_in(status, "VmHWM:");
}

static bool is_new_fork(const struct process *process)
{
    return process->shares_pages && process->memory_readings < 2;
}

/* Until a correction, a new fork is taken to share all it can with its parent. Returns whether that is much. */
static bool guess_for_new_forks(struct jt_process_set *set)
{
    bool much = false;
    for (struct process *p = set->processes; p < set->processes + set->count; p++) {
        if (!is_new_fork(p))
            continue;
        const struct process *parent = find(set, p->stat.parent);
        p->anonymous_of_others = parent ? jt_min(p->anonymous, parent->anonymous) : 0;
        much |= p->anonymous_of_others > NEGLIGIBLE;
    }
    return much;
}

struct estimate {
    int64_t need, least, most;
};

/* Without a correction, shared memory is the most that one process maps, since ranks mostly map the same. */
static struct estimate estimate_need(const struct jt_process_set *set)
{
    int64_t own = 0, unforked = 0, all_anonymous = 0, most_anonymous = 0, all_shared = 0, most_shared = 0;
    for (const struct process *p = set->processes; p < set->processes + set->count; p++) {
        own += jt_max(p->anonymous - p->anonymous_of_others, 0);
        unforked += p->shares_pages ? 0 : p->anonymous;
        all_anonymous += p->anonymous;
        most_anonymous = jt_max(most_anonymous, p->anonymous);
        all_shared += p->shared;
        most_shared = jt_max(most_shared, p->shared);
    }
    int64_t least_anonymous = jt_max(unforked, most_anonymous);
    return (struct estimate){
        .need = jt_max(own, least_anonymous) + jt_max(most_shared, jt_min(set->correction.shared, all_shared)),
        .least = least_anonymous + most_shared,
        .most = all_anonymous + all_shared,
    };
}

static bool is_near(int64_t a, int64_t b)
{
    return llabs(a - b) <= NEGLIGIBLE + jt_max(a, b) / 50;
}

/* Proportional sizes shift when a process maps or drops pages, so a reading counts only if none did meanwhile. */
static bool held_still(const struct jt_process_set *set)
{
    for (const struct process *p = set->processes; p < set->processes + set->count; p++) {
        char status[STATUS_BYTES_MAX];
        jt_process_peek(set->proc, p->stat.pid, "status", status, sizeof status);
        int64_t anonymous = jt_min(bytes_in(status, "RssAnon:"), p->anonymous);
        if (!is_near(bytes_in(status, "RssShmem:"), p->shared) || !is_near(anonymous, p->anonymous))
            return false;
    }
    return true;
}

static void correct(struct jt_process_set *set, int64_t resident)
{
    jt_autofree int64_t *of_others = jt_alloc(set->count, sizeof *of_others);
    int64_t shared = 0;
    for (size_t i = 0; i < set->count; i++) {
        const struct process *p = &set->processes[i];
        char rollup[2048];
        of_others[i] = p->anonymous_of_others;
        /* A new fork may be between vfork and exec, and would show its parent's pages as its own. */
        if (is_new_fork(p) || jt_process_peek(set->proc, p->stat.pid, "smaps_rollup", rollup, sizeof rollup) <= 0)
            continue;
        if (strstr(rollup, "Pss_Anon:")) /* since Linux 5.3 */
            of_others[i] = jt_max(bytes_in(rollup, "Anonymous:") - bytes_in(rollup, "Pss_Anon:"), 0);
        shared += bytes_in(rollup, "Pss_Shmem:");
    }
    if (!held_still(set))
        return;
    for (size_t i = 0; i < set->count; i++) {
        struct process *p = &set->processes[i];
        p->anonymous_of_others = of_others[i];
        if (!is_new_fork(p))
            p->faulted = 0;
    }
    set->correction = (struct correction){ shared, resident, jt_monotonic_ms() };
}

static bool may_have_copied(struct jt_process_set *set, int64_t need)
{
    struct jt_copy_hints hints = { need, jt_max(need, set->peak) };
    for (const struct process *p = set->processes; p < set->processes + set->count; p++) {
        hints.shared += jt_min(p->anonymous_of_others, p->anonymous);
        hints.faulted += is_new_fork(p) ? 0 : p->faulted; /* a correction would pass it over */
        hints.just_faulted += p->just_faulted;
    }
    set->shares_much = hints.shared > NEGLIGIBLE;
    return set->shares_much && jt_copies_need_reading(&set->copies, hints);
}

int64_t jt_process_set_copies_cost(const struct jt_process_set *set)
{
    return set->copies.spent_us;
}

struct jt_sample jt_process_set_read_memory(struct jt_process_set *set, bool may_correct)
{
    struct jt_sample memory = jt_sample_unknown();
    int64_t highest = 0;
    for (size_t i = 0; i < set->count; i++)
        highest += read_resident(set, &set->processes[i]);
    drop_gone(set);
    if (!highest) /* processes that ended before they were seen have an unknown need */
        return memory;

    bool guessed = guess_for_new_forks(set);
    if (guessed)
        set->correction.resident = 0;
    struct estimate now = estimate_need(set);
    bool outdated = !is_near(now.most, set->correction.resident) || jt_monotonic_ms() - set->correction.at > STALE;
    bool for_copies = set->subreaper && may_have_copied(set, now.need);
    if (for_copies || (may_correct && outdated && !is_near(now.most, now.least))) {
        int64_t need = now.need, cpu_us = jt_cpu_clock_us(CLOCK_PROCESS_CPUTIME_ID);
        correct(set, guessed ? 0 : now.most);
        now = estimate_need(set);
        if (for_copies)
            jt_copies_charge(&set->copies, jt_cpu_clock_us(CLOCK_PROCESS_CPUTIME_ID) - cpu_us, now.need - need);
    }
    set->peak = jt_max(set->peak, now.need);
    memory.of[JT_MEMORY_NEED] = now.need;
    memory.of[JT_MEMORY_BOUND] = highest;
    return memory;
}

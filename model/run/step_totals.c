#include "model/run/step_totals.h"

#include <stdlib.h>
#include <string.h>

#include "lib/base/memory.h"
#include "lib/base/number.h"
#include "lib/base/text.h"
#include "model/run/sched_steps.h"

enum { TIMED_STEPS_MAX = 1 << 17 };
#define STEP_BYTES_MAX (INT64_C(1) << 56) /* more is one of Slurm's marks for "no value" */
#define POLLED_WITHIN JT_MINUTE           /* Slurm polls every 30 s by default */
#define SAME_WITHIN_PERCENT 5             /* bounds that are this close give a value */

struct jt_step_change {
    int64_t at;
    struct jt_step_load by; /* negative at a step's end */
};

/* The sum of its tasks' peaks. MaxRSS is one task's peak, so alone it gives only bounds. */
static struct jt_step_load load_of(const struct jt_sched_step *step, int64_t tasks)
{
    struct jt_step_load load = { .gpu_memory = jt_max(step->gpu_memory_bytes, 0) };
    int64_t sum = step->total_rss_bytes > 0 ? step->total_rss_bytes : jt_scale(step->ave_rss_bytes, tasks, 1);
    load.least = jt_max(jt_max(sum, jt_max(step->max_rss_bytes, step->ave_rss_bytes)), 0);
    load.most = sum > 0 ? load.least : jt_scale(load.least, tasks, 1);
    if (load.least > STEP_BYTES_MAX)
        load.least = 0;
    if (load.most > STEP_BYTES_MAX)
        load.most = JT_UNKNOWN;
    if (load.gpu_memory > STEP_BYTES_MAX)
        load.gpu_memory = 0;
    return load;
}

static void add_load(struct jt_step_load *total, struct jt_step_load load)
{
    total->least = jt_add(total->least, load.least);
    total->most = jt_add(total->most, load.most);
    total->gpu_memory = jt_add(total->gpu_memory, load.gpu_memory);
}

static void add_timed(struct jt_step_totals *totals, const struct jt_sched_step *step, struct jt_step_load load)
{
    if (totals->count == totals->room) {
        totals->room = 2 * totals->room + 8;
        totals->changes = jt_resize(totals->changes, totals->room * sizeof *totals->changes);
    }
    /* A step's end may be stamped a second after the start of the one that follows it. */
    int64_t end = jt_max(step->ended_at - JT_SECOND, step->started_at + 1);
    totals->changes[totals->count++] = (struct jt_step_change){ step->started_at, load };
    totals->changes[totals->count++] =
        (struct jt_step_change){ end, { -load.least, -load.most, -load.gpu_memory } };
}

static void add_launched(struct jt_step_totals *totals, const struct jt_sched_step *step, struct jt_step_load load,
                         int64_t length)
{
    totals->launched_ms = jt_add(totals->launched_ms, jt_or(length, POLLED_WITHIN));
    if (!load.least && !load.gpu_memory)
        return;
    if (jt_known(length) && totals->count < 2 * (size_t)TIMED_STEPS_MAX) {
        add_timed(totals, step, load);
        return;
    }
    int64_t least = jt_max(totals->untimed.least, load.least);
    add_load(&totals->untimed, load);
    totals->untimed.least = least;
}

static bool was_killed(const struct jt_sched_step *step)
{
    return step->exit_signal > 0 || jt_text_equal(step->state, "cancelled") ||
           jt_text_equal(step->state, "timeout");
}

void jt_step_totals_add(struct jt_step_totals *totals, const struct jt_sched_step *step)
{
    bool batch = jt_text_equal(step->id, "batch") || jt_text_equal(step->id, "interactive");
    bool external = !batch && jt_text_equal(step->id, "extern");
    bool timed = jt_known(step->started_at) && step->ended_at >= step->started_at;
    int64_t length = timed ? step->ended_at - step->started_at : JT_UNKNOWN;
    int64_t tasks = step->tasks > 0 ? step->tasks : JT_UNKNOWN;
    if (batch || external) /* these have one task on each of their nodes */
        tasks = jt_or(tasks, batch ? 1 : step->nodes);

    struct jt_step_load load = load_of(step, tasks);
    if (load.least)
        totals->unbounded |= !jt_known(load.most);
    else if (!external && !(batch && step->measured > 0)) /* it may have used any amount */
        totals->unbounded |= jt_or(length, INT64_MAX) > POLLED_WITHIN;
    load.most = jt_max(load.most, load.least);
    int64_t mean = jt_scale(load.least, 1, jt_or(tasks, INT64_MAX));
    totals->largest_task_bytes =
        jt_max(totals->largest_task_bytes, jt_max(jt_min(jt_or(step->max_rss_bytes, 0), load.least), mean));
    if (batch || external)
        add_load(&totals->throughout, load);
    else
        add_launched(totals, step, load, length);

    totals->has_cpu |= jt_known(step->cpu_us);
    totals->cpu_us = jt_add(totals->cpu_us, step->cpu_us);
    totals->gpu_busy_ms = jt_add(totals->gpu_busy_ms, jt_scale(step->gpu_percent, length, 100));
    if (batch) {
        totals->batch_joules = step->joules;
        totals->batch_cpus = step->cpus;
    }
    if (external)
        totals->extern_joules = step->joules;
    totals->killed |= !external && was_killed(step);
    totals->out_of_memory |= jt_text_equal(step->state, "out_of_memory");
}

/* At one moment, ends come first. */
static int by_time(const void *left, const void *right)
{
    const struct jt_step_change *a = left, *b = right;
    if (a->at != b->at)
        return jt_compare(a->at, b->at);
    return jt_compare(a->by.most + a->by.gpu_memory, b->by.most + b->by.gpu_memory);
}

/* A step without times may have run beside all others, or beside none. */
static struct jt_step_load peak_of(struct jt_step_totals *totals)
{
    struct jt_step_load level = { 0 }, peak = { 0 };
    JT_SORT(totals->changes, totals->count, by_time);
    for (size_t i = 0; i < totals->count; i++) {
        add_load(&level, totals->changes[i].by);
        peak.least = jt_max(peak.least, level.least);
        peak.most = jt_max(peak.most, level.most);
        peak.gpu_memory = jt_max(peak.gpu_memory, level.gpu_memory);
    }
    int64_t least = jt_max(peak.least, totals->untimed.least);
    add_load(&peak, totals->untimed);
    peak.least = least;
    add_load(&peak, totals->throughout);
    return peak;
}

static bool nearly_reaches(int64_t least, int64_t most)
{
    return jt_known(most) && most - least <= most / 100 * SAME_WITHIN_PERCENT;
}

/* Without a count of nodes, the list of hosts tells, or else a batch step that held all of the job's CPUs. */
static bool is_on_one_node(const struct jt_step_totals *totals, const struct jt_sched_record *run)
{
    if (jt_known(run->nodes))
        return run->nodes <= 1;
    if (run->hosts)
        return !strpbrk(run->hosts, ",[");
    return run->cpus == 1 || totals->batch_cpus == run->cpus;
}

/* The job's row has the sum over all of its steps, so it shows if some were filtered out or cut off. */
static bool lacks_steps(const struct jt_step_totals *totals, int64_t job_cpu_us)
{
    return totals->has_cpu && jt_known(job_cpu_us) &&
           !nearly_reaches(jt_add(totals->cpu_us, POLLED_WITHIN * 1000), job_cpu_us);
}

/* The batch step is on the first node alone, and ranks that ssh starts are in no step. A brief step, such as srun
 * hostname, did not do the job's work. */
static bool has_unseen_nodes(const struct jt_step_totals *totals, const struct jt_sched_record *run)
{
    int64_t enough_ms = jt_max(jt_min(POLLED_WITHIN, (run->ended_at - run->started_at) / 2), 1);
    return !is_on_one_node(totals, run) && totals->launched_ms < enough_ms;
}

static void state_memory(const struct jt_step_totals *totals, struct jt_step_load peak, struct jt_sched_record *run)
{
    int64_t least = peak.least, most = totals->unbounded ? JT_UNKNOWN : peak.most;
    if (!least || least == INT64_MAX)
        return;
    /* Peaks that add up to more than the job held did not coincide, or count shared pages once for each task. */
    if (run->memory_bytes > 0 && least > run->memory_bytes && !nearly_reaches(totals->largest_task_bytes, least)) {
        least = totals->largest_task_bytes ? totals->largest_task_bytes : JT_UNKNOWN;
        most = JT_UNKNOWN;
    }
    if (nearly_reaches(least, most)) {
        run->stated_memory_bytes = most;
        return;
    }
    run->stated_least_bytes = least;
    if (most <= jt_or(run->memory_bytes, INT64_MAX - 1))
        run->stated_most_bytes = most;
}

/* Slurm writes 0 for a GPU or a meter that it cannot read. */
static int64_t unless_zero(int64_t amount)
{
    return amount > 0 && amount < INT64_MAX ? amount : JT_UNKNOWN;
}

void jt_step_totals_state(struct jt_step_totals *totals, struct jt_sched_record *run, int64_t job_cpu_us)
{
    if (!jt_known(run->started_at) || !jt_known(run->ended_at))
        return;
    /* The job's row has the sum over its steps, or 0 if sacct was told to leave them out. */
    int64_t cpu_us = jt_max(unless_zero(job_cpu_us), totals->has_cpu ? totals->cpu_us : JT_UNKNOWN);
    run->stated_cpu_us = cpu_us < INT64_MAX ? cpu_us : JT_UNKNOWN;
    run->stated_oom = totals->out_of_memory;
    run->stated_kill = totals->killed && jt_text_equal(run->state, "completed");
    bool partial = lacks_steps(totals, job_cpu_us) || has_unseen_nodes(totals, run);
    totals->unbounded |= partial;
    struct jt_step_load peak = peak_of(totals);
    state_memory(totals, peak, run);
    run->stated_gpu_busy_ms = partial ? JT_UNKNOWN : unless_zero(totals->gpu_busy_ms);
    run->stated_gpu_memory_bytes = partial ? JT_UNKNOWN : unless_zero(peak.gpu_memory);
    /* A step's energy is that of its whole nodes, so steps do not add up. */
    int64_t joules = jt_max(totals->extern_joules, is_on_one_node(totals, run) ? totals->batch_joules : 0);
    run->stated_joules = jt_or(unless_zero(run->stated_joules), unless_zero(joules));
}

void jt_step_totals_free(struct jt_step_totals *totals)
{
    free(totals->changes);
    *totals = (struct jt_step_totals){ 0 };
}

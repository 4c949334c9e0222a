#include "model/findings/request.h"

#include <math.h>
#include <signal.h>

#include "lib/base/memory.h"
#include "lib/base/number.h"
#include "lib/base/units.h"
#include "model/run/states.h"

#define MEMORY_MARGIN_PERCENT 120
#define TIME_MARGIN_PERCENT 150
#define FEWER_CPUS_BELOW 0.45   /* efficiency; safely under that of one thread on each two-thread core */
#define POLLED_AT_LEAST JT_GIB  /* polling has reported 200 KiB for a spike of 800 MiB */
#define LARGEST (INT64_MAX / 4) /* keeps margins on absurd records within 64 bits */

enum jt_dialect jt_dialect_of(const struct jt_run *run)
{
    const char *scheduler = jt_run_scheduler(run);
    if (jt_text_equal(scheduler, "container"))
        return JT_DIALECT_CONTAINER;
    if (*run->owner)
        return JT_DIALECT_WRAPPER;
    if (jt_text_equal(scheduler, "pbs"))
        return JT_DIALECT_PBS;
    bool slurm =
        scheduler ? jt_text_equal(scheduler, "slurm") : jt_text_equal(run->record.source, JT_SOURCE_COLLECTOR);
    return slurm ? JT_DIALECT_SLURM : JT_DIALECT_WORDS;
}

static int64_t divided_up(int64_t amount, int64_t by)
{
    return jt_known(amount) && by > 0 ? amount / by + (amount % by > 0) : JT_UNKNOWN;
}

static int64_t rounded_up(int64_t amount, int64_t step)
{
    return divided_up(jt_max(amount, 1), step) * step;
}

static int64_t twice(int64_t amount)
{
    return jt_known(amount) ? 2 * jt_min(amount, LARGEST) : JT_UNKNOWN;
}

int64_t jt_memory_with_margin(int64_t need)
{
    if (!jt_known(need))
        return JT_UNKNOWN;
    int64_t bytes = rounded_up(jt_scale(jt_min(need, LARGEST), MEMORY_MARGIN_PERCENT, 100), 100 * JT_MIB);
    return bytes < 4 * JT_GIB ? bytes : rounded_up(bytes, JT_GIB);
}

int64_t jt_time_with_margin(int64_t need)
{
    int64_t ms = jt_scale(jt_min(need, LARGEST), TIME_MARGIN_PERCENT, 100);
    return rounded_up(ms, ms <= JT_HOUR ? 5 * JT_MINUTE : ms <= 6 * JT_HOUR ? 30 * JT_MINUTE : JT_HOUR);
}

struct jt_request jt_request_held(const struct jt_run *run)
{
    const struct jt_sched_record *record = &run->record;
    int64_t nodes = run->node_count ? (int64_t)run->node_count : record->nodes;
    struct jt_request held = { nodes, divided_up(record->cpus, nodes), divided_up(record->gpus, nodes),
                               divided_up(record->memory_bytes, nodes), record->time_limit_ms };
    for (size_t i = 0; run->detail && i < run->node_count; i++) /* the nodes may hold unequal shares */
        held.memory_bytes = jt_max(held.memory_bytes, run->nodes[i].memory_bytes);
    return held;
}

struct jt_memory_need jt_memory_need_of(const struct jt_run *run)
{
    const struct jt_use *use = &run->use;
    struct jt_memory_need need = { JT_UNKNOWN, JT_UNKNOWN };
    if (!run->detail || use->memory_partial || use->memory_stated || !jt_known(use->memory_node_peak_bytes))
        return need;
    bool bounded = jt_known(use->memory_bound_bytes);
    /* The run's own cache figure is a sum over nodes, which must not be taken from one node's peak. */
    need.likely = run->node_count ? use->memory_node_peak_bytes
                                  : jt_max(use->memory_node_peak_bytes, use->memory_bound_bytes);
    for (size_t i = 0; i < run->node_count; i++) {
        const struct jt_use *node = &run->nodes[i].use;
        bounded &= jt_known(node->memory_bound_bytes);
        need.likely =
            jt_max(need.likely, jt_or(node->memory_bound_bytes, 0) - jt_or(node->memory_cache_peak_bytes, 0));
    }
    need.likely = jt_add(need.likely, run->detail->counters.swap_peak_bytes);
    need.sure = bounded ? jt_add(use->memory_bound_bytes, run->detail->counters.swap_peak_bytes) : JT_UNKNOWN;
    return need;
}

bool jt_run_ran_out_of_memory(const struct jt_run *run)
{
    return run->record.stated_oom || jt_text_equal(run->record.state, "out_of_memory") ||
           (run->detail && run->detail->counters.oom_kills > 0);
}

double jt_run_usable_cores(const struct jt_run *run)
{
    int64_t cores_ppm = JT_UNKNOWN;
    for (size_t i = 0; i < run->node_count; i++)
        cores_ppm = jt_add(cores_ppm, run->nodes[i].cores_ppm);
    for (size_t i = 0; !run->node_count && i < run->charge.part_count; i++)
        cores_ppm = jt_add(cores_ppm, run->charge.parts[i].cores_ppm);
    return jt_ratio(cores_ppm, JT_MILLION);
}

int64_t jt_cpus_enough(const struct jt_run *run)
{
    struct jt_request held = jt_request_held(run);
    double cores = jt_run_usable_cores(run) / jt_ratio(held.nodes, 1);
    double efficiency = jt_use_cpu_efficiency(&run->use);
    for (size_t i = 0; !run->use.cpu_stated && i < run->node_count; i++)
        efficiency = fmax(efficiency, jt_use_cpu_efficiency(&run->nodes[i].use));
    if (!(efficiency >= 0 && cores > 0) || !jt_known(held.cpus))
        return held.cpus;
    /* Whole cores, and a script's own work beside the program's does not call for another. */
    double cpus = ceil(fmax(ceil(efficiency * cores - 0.05), 1) * (double)held.cpus / cores - 0.05);
    return cpus < (double)held.cpus ? (int64_t)cpus : held.cpus;
}

/* The CPUs that remain can do all the work in the elapsed time. At worst it came in bursts, and adds to that. */
int64_t jt_time_on_fewer_cpus(const struct jt_run *run)
{
    return twice(run->record.elapsed_ms);
}

/* A scheduler would refuse a request for more. */
static bool had_all_memory(const struct jt_run *run)
{
    bool whole = false;
    for (size_t i = 0; i < run->node_count; i++)
        whole |= run->nodes[i].whole_node;
    return whole && !*run->owner && jt_dialect_of(run) != JT_DIALECT_CONTAINER;
}

static void fit_memory(struct jt_request *request, const struct jt_run *run, bool completed)
{
    const struct jt_use *use = &run->use;
    int64_t held = request->memory_bytes, sure = jt_memory_need_of(run).sure;
    int64_t peak = use->memory_node_peak_bytes;
    /* Neither a scheduler nor a cgroup sees what an APU's GPU takes from the same memory. */
    bool hidden = jt_run_on_apu(run) && (use->memory_stated || !jt_known(use->gpu_memory_peak_bytes));
    if (jt_run_ran_out_of_memory(run)) { /* how much more it wanted, nobody knows */
        int64_t doubled = twice(jt_max(held, peak));
        request->memory_bytes = jt_known(doubled) ? rounded_up(doubled, JT_MIB) : JT_UNKNOWN;
        return;
    }
    if (completed && !hidden && jt_known(sure)) {
        request->memory_bytes = jt_min(jt_memory_with_margin(sure), held);
    } else if (completed && !hidden && use->memory_stated) { /* the whole job's peak bounds that of any node */
        int64_t guess = jt_max(jt_memory_with_margin(twice(use->memory_peak_bytes)), POLLED_AT_LEAST);
        request->memory_bytes = jt_min(guess, held);
        request->memory_polled = request->memory_bytes != held;
    }
    if (jt_known(request->memory_bytes) && peak > request->memory_bytes / 10 * 9)
        request->memory_bytes = jt_memory_with_margin(peak);
}

static struct jt_request fitting(const struct jt_run *run, bool completed)
{
    const struct jt_sched_record *record = &run->record;
    const struct jt_use *use = &run->use;
    struct jt_request request = jt_request_held(run);
    bool measured = use->cpu_stated ? record->gpus == 0 && request.nodes == 1 : jt_use_coverage(use) >= 0.8;
    int64_t time_ms = record->elapsed_ms, held_cpus = request.cpus, held_bytes = request.memory_bytes;
    fit_memory(&request, run, completed);
    if (had_all_memory(run))
        request.memory_bytes = jt_min(request.memory_bytes, held_bytes);
    bool gpus = record->gpus > 0 || use->gpus_measured > 0 || jt_run_on_apu(run);
    if (completed && measured && !gpus && record->elapsed_ms >= JT_MINUTE &&
        jt_use_cpu_efficiency(use) < FEWER_CPUS_BELOW)
        request.cpus = jt_cpus_enough(run);
    if (request.cpus < held_cpus)
        time_ms = jt_time_on_fewer_cpus(run);
    if (jt_text_equal(record->state, "timeout"))
        request.time_ms = rounded_up(twice(jt_or(record->time_limit_ms, record->elapsed_ms)), JT_MINUTE);
    else if (completed && time_ms < record->time_limit_ms)
        request.time_ms = jt_min(jt_time_with_margin(time_ms), record->time_limit_ms);
    else if (completed)
        request.time_ms = jt_time_with_margin(time_ms);
    return request;
}

struct jt_request jt_request_fitting(const struct jt_run *run)
{
    return fitting(run, jt_text_equal(run->record.state, "completed") && !jt_run_ran_out_of_memory(run));
}

bool jt_request_until_stopped(struct jt_request *request, const struct jt_run *run)
{
    const struct jt_sched_record *record = &run->record;
    /* The run after a requeue may have done only the rest of the work. */
    if (!jt_state_is_interrupted(record->state) || !run->latest || jt_run_ran_out_of_memory(run))
        return false;
    *request = fitting(run, true);
    /* A kill for lack of memory is not always recorded as one. */
    if (jt_text_equal(record->state, "failed") &&
        (record->exit_signal == SIGKILL || record->exit_code == 128 + SIGKILL))
        request->memory_bytes = jt_max(request->memory_bytes, jt_request_held(run).memory_bytes);
    else if (!jt_known(run->use.memory_peak_bytes))
        request->memory_bytes = 0;
    if (record->elapsed_ms < JT_MINUTE)
        request->cpus = 0;
    return true;
}

static int64_t wider(int64_t a, int64_t b)
{
    return jt_known(a) && jt_known(b) ? jt_max(a, b) : JT_UNKNOWN;
}

void jt_request_widen(struct jt_request *total, struct jt_request other)
{
    *total =
        (struct jt_request){ wider(total->nodes, other.nodes),     wider(total->cpus, other.cpus),
                             wider(total->gpus, other.gpus),       wider(total->memory_bytes, other.memory_bytes),
                             wider(total->time_ms, other.time_ms), total->memory_polled || other.memory_polled };
}

static unsigned if_changed(int64_t a, int64_t b, unsigned bit)
{
    return jt_known(a) && jt_known(b) && a != b ? bit : 0;
}

unsigned jt_request_changes(const struct jt_request *a, const struct jt_request *b)
{
    return if_changed(a->nodes, b->nodes, JT_ASK_NODES) | if_changed(a->cpus, b->cpus, JT_ASK_CPUS) |
           if_changed(a->gpus, b->gpus, JT_ASK_GPUS) | if_changed(a->memory_bytes, b->memory_bytes, JT_ASK_MEMORY) |
           if_changed(a->time_ms, b->time_ms, JT_ASK_TIME);
}

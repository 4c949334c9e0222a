#include "model/findings/request.h"

#include <inttypes.h>
#include <math.h>
#include <signal.h>

#include "lib/base/number.h"
#include "lib/base/units.h"
#include "model/run/gres.h"
#include "model/run/stated_use.h"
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
    if (ms <= JT_HOUR)
        return rounded_up(ms, 5 * JT_MINUTE);
    return rounded_up(ms, ms <= 6 * JT_HOUR ? 30 * JT_MINUTE : JT_HOUR);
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
    need.likely = jt_add(need.likely, run->detail->counters.of[JT_MEMORY_SWAP]);
    need.sure = bounded ? jt_add(use->memory_bound_bytes, run->detail->counters.of[JT_MEMORY_SWAP]) : JT_UNKNOWN;
    return need;
}

bool jt_run_ran_out_of_memory(const struct jt_run *run)
{
    return run->record.stated_oom || jt_text_equal(run->record.state, "out_of_memory") ||
           (run->detail && run->detail->counters.of[JT_OOM_KILLS] > 0);
}

double jt_run_usable_cores(const struct jt_run *run)
{
    return jt_ratio(jt_run_usable_cores_ppm(run), JT_MILLION);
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
    /* The count is rounded up to whole cores, less a little, so that a script's own work does not add a core. */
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
    int64_t polled = jt_stated_memory_at_most(run);
    /* A scheduler's figure may be mostly page cache, so it is no reason to ask for more. */
    int64_t peak = use->memory_stated ? JT_UNKNOWN : use->memory_node_peak_bytes;
    /* Neither a scheduler nor a cgroup sees what an APU's GPU takes from the same memory. */
    bool hidden = jt_run_on_apu(run) && (use->memory_stated || !jt_known(use->gpu_memory_peak_bytes));
    if (jt_run_ran_out_of_memory(run)) { /* how much more it wanted is not known */
        int64_t doubled = twice(jt_max(held, peak));
        request->memory_bytes = jt_known(doubled) ? rounded_up(doubled, JT_MIB) : JT_UNKNOWN;
        return;
    }
    if (completed && !hidden && jt_known(sure)) {
        request->memory_bytes = jt_min(jt_memory_with_margin(sure), held);
    } else if (completed && !hidden && jt_known(polled)) { /* the whole job's peak bounds that of any node */
        int64_t guess = jt_max(jt_memory_with_margin(twice(polled)), POLLED_AT_LEAST);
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
    bool measured = use->cpu_stated ? record->gpus == 0 && request.nodes == 1 && !jt_stated_cpu_is_a_bound(run)
                                    : jt_use_coverage(use) >= JT_LEAST_COVERAGE;
    int64_t time_ms = record->elapsed_ms, held_cpus = request.cpus, held_bytes = request.memory_bytes;
    fit_memory(&request, run, completed);
    if (had_all_memory(run))
        request.memory_bytes = jt_min(request.memory_bytes, held_bytes);
    bool gpus = jt_holds_gpus(record) || use->gpus_measured > 0 || jt_run_on_apu(run);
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
    if (!jt_state_is(record->state, JT_STATE_INTERRUPTED) || !run->latest || jt_run_ran_out_of_memory(run))
        return false;
    *request = fitting(run, true);
    /* A kill for lack of memory is not always recorded as one. */
    if (jt_text_equal(record->state, "failed") &&
        (record->exit_signal == SIGKILL || record->exit_code == 128 + SIGKILL))
        request->memory_bytes = jt_max(request->memory_bytes, jt_request_held(run).memory_bytes);
    else if (!jt_known(run->use.memory_peak_bytes) && !run->use.memory_stated)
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
    total->nodes = wider(total->nodes, other.nodes);
    total->cpus = wider(total->cpus, other.cpus);
    total->gpus = wider(total->gpus, other.gpus);
    total->memory_bytes = wider(total->memory_bytes, other.memory_bytes);
    total->time_ms = wider(total->time_ms, other.time_ms);
    total->memory_polled |= other.memory_polled;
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

static void add_size(struct jt_buffer *out, const char *before, int64_t bytes, const char *mega, const char *giga)
{
    int64_t mib = jt_max(divided_up(bytes, JT_MIB), 1); /* 0 would mean all there is */
    jt_buffer_printf(out, "%s%" PRId64 "%s", before, mib % 1024 ? mib : mib / 1024, mib % 1024 ? mega : giga);
}

static void add_time(struct jt_buffer *out, const char *before, int64_t ms)
{
    int64_t minutes = jt_max(divided_up(ms, JT_MINUTE), 1);
    jt_buffer_printf(out, "%s%02" PRId64 ":%02d:00", before, minutes / 60, (int)(minutes % 60));
}

static void for_slurm(struct jt_buffer *out, const struct jt_request *r, unsigned asks)
{
    jt_buffer_puts(out, "#SBATCH");
    if (asks & JT_ASK_NODES || (asks & JT_ASK_CPUS && r->nodes > 1))
        jt_buffer_printf(out, " --nodes=%" PRId64, r->nodes);
    /* All counts are named, because one that the script sets would multiply or contradict the others. */
    if (asks & JT_ASK_CPUS && r->nodes > 1)
        jt_buffer_printf(out, " --ntasks=%" PRId64 " --ntasks-per-node=%" PRId64 " --cpus-per-task=1",
                         jt_scale(r->nodes, r->cpus, 1), r->cpus);
    else if (asks & JT_ASK_CPUS)
        jt_buffer_printf(out, " --ntasks=1 --cpus-per-task=%" PRId64, r->cpus);
    if (asks & JT_ASK_GPUS)
        jt_buffer_printf(out, " --gres=gpu:%" PRId64, r->gpus);
    /* Memory that comes per CPU would shrink with the CPUs. */
    if (asks & (JT_ASK_MEMORY | JT_ASK_CPUS) && r->memory_bytes > 0)
        add_size(out, " --mem=", r->memory_bytes, "M", "G");
    if (asks & JT_ASK_TIME)
        add_time(out, " --time=", r->time_ms);
}

/* A select replaces the script's own, so it names everything. */
static void for_pbs(struct jt_buffer *out, const struct jt_request *r, unsigned asks)
{
    jt_buffer_puts(out, "#PBS");
    if (asks & ~(unsigned)JT_ASK_TIME) {
        jt_buffer_printf(out, " -l select=%" PRId64, jt_or(r->nodes, 1));
        if (r->cpus > 0)
            jt_buffer_printf(out, ":ncpus=%" PRId64, r->cpus);
        if (r->gpus > 0)
            jt_buffer_printf(out, ":ngpus=%" PRId64, r->gpus);
        if (r->memory_bytes > 0)
            add_size(out, ":mem=", r->memory_bytes, "mb", "gb");
    }
    if (asks & JT_ASK_TIME)
        add_time(out, " -l walltime=", r->time_ms);
}

static void for_container(struct jt_buffer *out, const struct jt_request *r, unsigned asks)
{
    jt_buffer_puts(out, "docker run");
    if (asks & JT_ASK_CPUS)
        jt_buffer_printf(out, " --cpus=%" PRId64, r->cpus);
    if (asks & JT_ASK_GPUS)
        jt_buffer_printf(out, " --gpus=%" PRId64, r->gpus);
    if (asks & JT_ASK_MEMORY)
        add_size(out, " --memory=", r->memory_bytes, "m", "g");
}

static void for_wrapper(struct jt_buffer *out, const struct jt_request *r, unsigned asks)
{
    jt_buffer_puts(out, "jobtally run");
    if (asks & JT_ASK_CPUS)
        jt_buffer_printf(out, " --cpus=%" PRId64, r->cpus);
    if (asks & JT_ASK_MEMORY)
        add_size(out, " --mem=", r->memory_bytes, "M", "G");
}

static void add_count(struct jt_buffer *out, int64_t count, const char *unit, const char *after)
{
    jt_buffer_printf(out, "%s%" PRId64 " %s%s%s", out->size ? ", " : "", count, unit, count == 1 ? "" : "s", after);
}

static void in_words(struct jt_buffer *out, const struct jt_request *r, unsigned asks)
{
    const char *each = r->nodes > 1 ? " per node" : "";
    if (asks & JT_ASK_NODES)
        add_count(out, r->nodes, "node", "");
    if (asks & JT_ASK_CPUS)
        add_count(out, r->cpus, "CPU", each);
    if (asks & JT_ASK_GPUS)
        add_count(out, r->gpus, "GPU", each);
    if (asks & JT_ASK_MEMORY) {
        add_size(out, out->size ? ", " : "", r->memory_bytes, " MiB", " GiB");
        jt_buffer_puts(out, each);
    }
    if (asks & JT_ASK_TIME)
        add_time(out, out->size ? ", a time limit of " : "a time limit of ", r->time_ms);
}

char *jt_request_text(const struct jt_request *r, enum jt_dialect dialect, unsigned asks)
{
    static const struct {
        void (*write)(struct jt_buffer *out, const struct jt_request *request, unsigned asks);
        unsigned can_say;
    } dialects[] = {
        [JT_DIALECT_WORDS] = { in_words, ~0U },
        [JT_DIALECT_SLURM] = { for_slurm, ~0U },
        [JT_DIALECT_PBS] = { for_pbs, ~0U },
        [JT_DIALECT_CONTAINER] = { for_container, JT_ASK_CPUS | JT_ASK_GPUS | JT_ASK_MEMORY },
        [JT_DIALECT_WRAPPER] = { for_wrapper, JT_ASK_CPUS | JT_ASK_MEMORY },
    };
    asks &= dialects[dialect].can_say & jt_request_changes(r, &(struct jt_request){ 0 }); /* known, and not zero */
    if (!asks)
        return NULL;
    struct jt_buffer out = { 0 };
    dialects[dialect].write(&out, r, asks);
    return jt_buffer_take(&out);
}

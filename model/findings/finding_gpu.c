/* Findings about GPUs. */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "lib/base/memory.h"
#include "lib/base/number.h"
#include "lib/base/units.h"
#include "model/findings/finding_rules.h"

#define FIRST_READING (3 * JT_SECOND) /* a GPU may become known as the job's only this late */
#define STILL_WITHIN (2 * JT_MINUTE)
#define SOME_WORK_CORES 0.25

static void find_quiet_time(struct jt_gpu_story *story, const struct jt_case *c, const struct jt_slices *slices,
                            const struct jt_gpu_name *name)
{
    struct jt_timeline busy = { 0 };
    jt_walk_activity(JT_WALK(slices, JT_GPU_BUSY, .gpu = name), JT_GPU_BUSY_US_PER_SECOND, &busy);
    int64_t since = jt_timeline_lulls(&busy, JT_UNKNOWN, INT64_MAX).last_active_at;
    /* Time in which the GPU could not be read is not idle time. */
    struct jt_walk walk = JT_WALK(slices, JT_GPU_WATCHED, .gpu = name);
    jt_walk_activity(walk, 0, &busy);
    int64_t watched_until = jt_timeline_lulls(&busy, JT_UNKNOWN, INT64_MAX).last_active_at;
    while (jt_walk_next(&walk))
        if (walk.to > since)
            story->quiet_ms +=
                (jt_counter_at(walk.column, walk.to) - jt_counter_at(walk.column, jt_max(walk.from, since))) / 1000;
    story->quiet_ms = jt_min(story->quiet_ms, story->watched_ms);
    story->watched_still = watched_until >= c->run->record.started_at + story->node->use.held_ms - STILL_WITHIN;
}

void jt_case_watch_gpus(struct jt_case *c)
{
    for (const struct jt_node *node = c->run->nodes; node < c->run->nodes + c->run->node_count; node++) {
        if (node->use.gpus_measured <= 0)
            continue;
        struct jt_slices slices = jt_case_slices(c, node);
        size_t count;
        struct jt_gpu_name *names = jt_gpu_names(&slices, &count); /* in the order of the node's devices */
        for (size_t i = 0; i < count; i++) {
            const struct jt_device *device = &node->detail->devices[i];
            double load = jt_ratio(device->busy_us, device->watched_us);
            if (isnan(load))
                continue;
            struct jt_gpu_story *story = JT_PUSH(c->gpus, c->gpu_count);
            *story = (struct jt_gpu_story){ node, fmin(load, 1), device->watched_us / 1000 };
            story->watched_well =
                jt_ratio(story->watched_ms + FIRST_READING, node->use.held_ms) >= JT_LEAST_COVERAGE;
            find_quiet_time(story, c, &slices, &names[i]);
        }
        free(names);
    }
}

static int64_t gpus_held(const struct jt_case *c)
{
    return jt_max(c->run->record.gpus, (int64_t)c->gpu_count);
}

static bool is_idle(const struct jt_case *c, const struct jt_gpu_story *gpu)
{
    return gpu->watched_well && gpu->load < jt_threshold(c->settings, JT_IDLE_GPU_BELOW);
}

static int64_t count_idle(const struct jt_case *c)
{
    int64_t idle = 0;
    for (size_t i = 0; i < c->gpu_count; i++)
        idle += is_idle(c, &c->gpus[i]);
    return idle;
}

static bool all_watched(const struct jt_case *c)
{
    bool all = c->gpu_count && (int64_t)c->gpu_count == gpus_held(c);
    for (size_t i = 0; i < c->gpu_count; i++)
        all &= c->gpus[i].watched_well;
    return all;
}

/* Begins the message, up to its verb. */
static void name_idle(const struct jt_case *c, struct jt_draft *d, int64_t idle)
{
    int64_t held = gpus_held(c);
    if (held == 1)
        JT_SAY(d, "The job's GPU");
    else
        JT_SAY(d, "%" PRId64 " of the job's %" PRId64 " GPUs", idle, held);
    jt_evidence(d, "idle_gpus", (double)idle);
    jt_evidence(d, "allocated_gpus", (double)held);
    d->explains = idle == held ? JT_WHY_CORES | JT_WHY_GPU_LOAD | JT_WHY_STALL : 0;
}

/* A request gives each node as many, so the node that used the most decides. */
static void advise_on_idle(const struct jt_case *c, struct jt_draft *d, bool all)
{
    struct jt_request request = jt_request_held(c->run);
    int64_t most = 0, here = 0;
    for (size_t i = 0; i < c->gpu_count; i++) {
        if (!i || c->gpus[i].node != c->gpus[i - 1].node)
            here = jt_max(c->gpus[i].node->gpus, c->gpus[i].node->use.gpus_measured);
        here -= is_idle(c, &c->gpus[i]);
        if (i + 1 == c->gpu_count || c->gpus[i].node != c->gpus[i + 1].node)
            most = jt_max(most, here);
    }
    bool fewer = most < request.gpus && (request.nodes == 1 || all_watched(c));
    request.gpus = all ? 0 : most;
    if (all)
        jt_advise(d, c, "Check that the program is built and set up for GPUs, or run it on CPU nodes", request,
                  c->dialect == JT_DIALECT_PBS ? JT_ASK_CPUS : 0);
    else if (fewer)
        jt_advise(d, c, "Start one task per GPU, or ask for fewer", request, JT_ASK_GPUS);
    else if (c->dialect == JT_DIALECT_SLURM)
        JT_ADVISE(d, "Start one task per GPU, on every node: srun --gpus-per-task=1");
    else
        JT_ADVISE(d, "Start one task per GPU, on every node.");
}

bool jt_rule_idle_gpu_now(const struct jt_case *c, struct jt_draft *d)
{
    double long_enough = jt_threshold(c->settings, JT_IDLE_GPU_FOR), quiet_sum = 0;
    int64_t idle = 0, shortest = JT_UNKNOWN;
    for (size_t i = 0; c->running && i < c->gpu_count; i++) {
        const struct jt_gpu_story *gpu = &c->gpus[i];
        bool never_busy = gpu->watched_well && gpu->quiet_ms == gpu->watched_ms;
        if (!gpu->watched_still || !gpu->quiet_ms || !(never_busy || (double)gpu->quiet_ms >= long_enough))
            continue;
        idle++;
        shortest = jt_min(shortest, gpu->quiet_ms);
        quiet_sum += jt_ratio(gpu->quiet_ms, gpu->node->use.held_ms);
    }
    if (!idle)
        return false;
    bool all = idle == gpus_held(c), never = count_idle(c) == idle;
    name_idle(c, d, idle);
    JT_SAY(d, " %s been idle for the last %s.", idle == 1 ? "has" : "have", jt_format_duration(shortest).text);
    jt_evidence(d, "idle_seconds", jt_ratio(shortest, JT_SECOND));
    d->severity = all && (double)shortest >= long_enough ? JT_CRITICAL : JT_WARNING;
    d->share = quiet_sum / (double)gpus_held(c);
    d->explains |= JT_WHY_CORES | (never ? 0 : JT_WHY_GPU_LOAD);
    /* Only an id that is safe in a shell is offered for pasting; PBS's brackets need the quotes. */
    const char *id = c->run->record.job_id;
    if (never)
        advise_on_idle(c, d, all);
    else if (jt_text_is_name(id) && c->dialect == JT_DIALECT_SLURM)
        JT_ADVISE(d, "Look at the job's output. If it is stuck or done, end it: scancel %s", id);
    else if (jt_text_is_name(id) && c->dialect == JT_DIALECT_PBS)
        JT_ADVISE(d, "Look at the job's output. If it is stuck or done, end it: qdel '%s'", id);
    else
        JT_ADVISE(d, "Look at the job's output. If it is stuck or done, end it.");
    return true;
}

bool jt_rule_idle_gpu(const struct jt_case *c, struct jt_draft *d)
{
    int64_t idle = c->running ? 0 : count_idle(c);
    if (!idle)
        return false;
    double highest = 0;
    for (size_t i = 0; i < c->gpu_count; i++)
        highest = fmax(highest, is_idle(c, &c->gpus[i]) ? c->gpus[i].load : 0);
    name_idle(c, d, idle);
    JT_SAY(d, " %s %snever busy.", idle == 1 ? "was" : "were", highest > 0 ? "almost " : "");
    jt_evidence(d, "gpu_utilization", highest);
    d->severity = idle == gpus_held(c) ? JT_CRITICAL : JT_WARNING;
    d->share = jt_ratio(idle, gpus_held(c));
    advise_on_idle(c, d, idle == gpus_held(c));
    return true;
}

/* A partition that would bring a job to that class; NULL unless the rates name one outright. */
static const char *partition_of(const struct jt_class *class)
{
    const struct jt_strings *patterns = &class->match[JT_MATCH_PARTITIONS];
    return patterns->count && jt_text_is_name(patterns->items[0]) ? patterns->items[0] : NULL;
}

bool jt_rule_cpu_job_on_apu(const struct jt_case *c, struct jt_draft *d)
{
    const struct jt_run *run = c->run;
    double busy = jt_use_cpu_efficiency(&run->use) * jt_run_usable_cores(run);
    if (c->running || !all_watched(c) || count_idle(c) < gpus_held(c) || !jt_case_on_apu(c) ||
        !(busy >= SOME_WORK_CORES))
        return false;
    const struct jt_class *plain = jt_case_class(c, "cpu");
    plain = plain ? plain : jt_case_class(c, "default");
    double paid = jt_ratio(run->charge.charged_us, 1) / JT_US_PER_HOUR;
    double cost = jt_ratio(jt_scale(run->charge.core_us, plain->weight_ppm, JT_MILLION), 1) / JT_US_PER_HOUR;
    if (!(cost < paid))
        return false;
    d->severity = JT_CRITICAL;
    d->share = 1 - cost / paid;
    d->explains = JT_WHY_GPU_LOAD;
    JT_SAY(
        d,
        "The job left the APU's GPU unused, and cost %s charged hours. The same cores of a CPU node would cost %s.",
        jt_format_number(paid).text, jt_format_number(cost).text);
    jt_evidence(d, "charged_hours", paid);
    jt_evidence(d, "cpu_node_charged_hours", cost);
    jt_evidence(d, "gpu_utilization", jt_use_gpu_utilization(&run->use));
    const char *partition = partition_of(plain);
    JT_ADVISE(d, "Use a GPU build of the program, or drop the GPU request and the APU constraint");
    if (partition && c->dialect == JT_DIALECT_SLURM)
        JT_ADVISE(d, ": #SBATCH --partition=%s", partition);
    else if (partition && c->dialect == JT_DIALECT_PBS)
        JT_ADVISE(d, ": #PBS -q %s", partition);
    else
        JT_ADVISE(d, ", to run on CPU nodes.");
    return true;
}

bool jt_rule_gpu_idle_tail(const struct jt_case *c, struct jt_draft *d)
{
    int64_t tail = JT_UNKNOWN, held_ms = 0;
    bool worked = false;
    if (c->running || !all_watched(c))
        return false;
    for (size_t i = 0; i < c->gpu_count; i++) {
        const struct jt_gpu_story *gpu = &c->gpus[i];
        tail = jt_min(tail, gpu->watched_still ? gpu->quiet_ms : 0);
        held_ms = gpu->node->use.held_ms;
        worked |= !is_idle(c, gpu) && gpu->quiet_ms < gpu->watched_ms;
    }
    double share = jt_ratio(tail, held_ms);
    bool suspended = held_ms > c->run->record.elapsed_ms + tail / 2; /* perhaps for just that time */
    if (!worked || !tail || tail < c->policy->findings_after_ms || suspended ||
        !(share >= jt_threshold(c->settings, JT_GPU_IDLE_TAIL_ABOVE)))
        return false;
    d->share = share * (1 - jt_ratio(count_idle(c), gpus_held(c)));
    d->explains = JT_WHY_CORES;
    JT_SAY(d, "The GPU work ended %s before the job did (%s of its time).", jt_format_duration(tail).text,
           JT_PERCENT(share));
    jt_evidence(d, "idle_seconds", jt_ratio(tail, JT_SECOND));
    jt_evidence(d, "idle_share", share);
    JT_ADVISE(d, "Move what follows the GPU work into a CPU job of its own%s",
              c->dialect == JT_DIALECT_SLURM ? ": sbatch --dependency=afterok:$SLURM_JOB_ID rest.sh"
              : c->dialect == JT_DIALECT_PBS ? ": qsub -W depend=afterok:$PBS_JOBID rest.sh"
                                             : ".");
    return true;
}

bool jt_rule_low_gpu(const struct jt_case *c, struct jt_draft *d)
{
    double sum = 0, working = 0;
    for (size_t i = 0; i < c->gpu_count; i++)
        if (!is_idle(c, &c->gpus[i])) {
            sum += c->gpus[i].load;
            working++;
        }
    if (!all_watched(c) || !working)
        return false;
    /* Suspended time is watched too, but not the job's to use. */
    double load =
        fmin(sum / working * fmax(jt_ratio(c->gpus[0].node->use.held_ms, c->run->record.elapsed_ms), 1), 1);
    if (!(load < jt_threshold(c->settings, JT_LOW_GPU_BELOW)))
        return false;
    d->severity = load < jt_threshold(c->settings, JT_LOW_GPU_CRITICAL) ? JT_CRITICAL : JT_WARNING;
    d->share = (1 - load) * working / (double)c->gpu_count;
    JT_SAY(d, "The %s busy for only %s of the time.", working == 1 ? "GPU in use was" : "GPUs in use were",
           JT_PERCENT(load));
    jt_evidence(d, "gpu_utilization", load);
    jt_evidence(d, "cpu_efficiency", jt_use_cpu_efficiency(&c->run->use));
    struct jt_request request = jt_request_held(c->run);
    /* Fewer GPUs must still hold the data, and how much each can hold is not known. */
    if (jt_use_cpu_efficiency(&c->run->use) > 0.9) {
        JT_ADVISE(d, "The cores were fully busy, and may be what the GPUs wait for. Try more CPUs per GPU.");
    } else if (request.gpus > 1 && working == (double)c->gpu_count) {
        request.gpus = (request.gpus + 1) / 2;
        jt_advise(d, c, "Give each GPU more work at a time or, if the data fits, try fewer", request, JT_ASK_GPUS);
    } else {
        JT_ADVISE(d, "Give the GPU more work at a time: larger batches, or several cases at once.");
    }
    return true;
}

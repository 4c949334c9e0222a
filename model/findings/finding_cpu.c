/* Findings about cores. */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "lib/base/memory.h"
#include "lib/base/number.h"
#include "lib/base/units.h"
#include "model/findings/finding_rules.h"
#include "model/run/infer.h"

#define ONE_CORE_PPM 1100000 /* with room for the script around the program */
#define NEARLY 0.85
#define CROWDED_BELOW 0.65 /* efficiency at which waiting threads mean that they cannot reach the idle cores */

static bool cpu_throttled(const struct jt_case *c, struct jt_draft *d)
{
    const struct jt_run *run = c->run;
    double share = fmin(jt_ratio(run->detail->counters.cpu_throttled_us, run->use.covered_ms) / 1000, 1);
    if (run->detail->counters.cpu_throttled_us <= 0 || !(share >= jt_threshold(c->settings, JT_THROTTLED_ABOVE)))
        return false;
    double cpus = fmax(floor(jt_ratio(run->nodes[0].cpus_ppm, JT_MILLION)), 1);
    d->explains = JT_WHY_QUEUEING | JT_WHY_CORES;
    JT_SAY(d, "The CPU quota stopped the job's threads for %s, in a run of %s.",
           jt_format_duration(run->detail->counters.cpu_throttled_us / 1000).text,
           jt_format_duration(run->record.elapsed_ms).text);
    jt_evidence(d, "throttled_seconds", jt_ratio(run->detail->counters.cpu_throttled_us, JT_MILLION));
    JT_ADVISE(d, "Raise the quota, or start no more threads than it allows: ");
    if (jt_case_uses_mpirun(c))
        JT_ADVISE(d, "mpirun -N %.0f -x OMP_NUM_THREADS=1", cpus);
    else
        JT_ADVISE(d, "export OMP_NUM_THREADS=%.0f", cpus);
    return true;
}

/* A GPU at its power limit is working hard, so this is only a note. */
static bool gpu_throttled(const struct jt_case *c, struct jt_draft *d)
{
    struct jt_mean throttled = c->run->detail->counters.gpu_throttled;
    double share = jt_ratio(throttled.part, throttled.whole);
    if (!(share >= jt_threshold(c->settings, JT_THROTTLED_ABOVE)) ||
        !(jt_use_gpu_utilization(&c->run->use) >= share / 2) || !share)
        return false;
    d->severity = JT_INFO;
    JT_SAY(d, "Heat or a power limit held the GPU clock down for %s of the time.", JT_PERCENT(share));
    jt_evidence(d, "gpu_throttled_share", share);
    JT_ADVISE(d, "The job is not at fault. If it ran slower than usual, give the admins its id.");
    return true;
}

bool jt_rule_throttled(const struct jt_case *c, struct jt_draft *d)
{
    return cpu_throttled(c, d) || gpu_throttled(c, d);
}

static void advise_on_threads(const struct jt_case *c, struct jt_draft *d, const struct jt_node *node)
{
    double cores = fmax(floor(jt_ratio(node->cores_ppm, JT_MILLION)), 1);
    JT_ADVISE(d, "Keep tasks times threads within the CPUs: ");
    if (c->dialect == JT_DIALECT_SLURM)
        JT_ADVISE(d, "export OMP_NUM_THREADS=${SLURM_CPUS_PER_TASK:-1}");
    else if (jt_case_uses_mpirun(c))
        JT_ADVISE(d, "mpirun -N %.0f -x OMP_NUM_THREADS=1", cores);
    else
        JT_ADVISE(d, "export OMP_NUM_THREADS=%.0f", cores);
}

bool jt_rule_oversubscribed(const struct jt_case *c, struct jt_draft *d)
{
    double most = jt_threshold(c->settings, JT_OVERSUBSCRIBED_ABOVE);
    for (const struct jt_node *node = c->run->nodes; node < c->run->nodes + c->run->node_count; node++) {
        struct jt_slices slices = jt_case_slices(c, node);
        double ready = jt_walk_mean(JT_WALK(&slices, JT_THREADS_READY)), busy = jt_busy_cores(node);
        /* Where the scheduler counts cores, the job has more hardware threads than CPUs. */
        double cpus = fmax(jt_ratio(node->cpus_ppm, JT_MILLION), jt_ratio(jt_infer_holding(&slices).cpus, 1));
        bool too_many = ready >= most * fmax(cpus, 1) && cpus > 0;
        /* A core's two threads that are both busy count as one busy core, but not in the used time. */
        double running = jt_ratio(node->use.cpu_used_us, node->use.covered_ms) / 1000;
        bool crowded = jt_use_cpu_efficiency(&node->use) < CROWDED_BELOW && ready >= most * fmax(running, 1);
        if (!too_many && !crowded)
            continue;
        JT_SAY(d, "On average %s threads wanted to run on %s, which ", JT_ROUGHLY(ready), node->host);
        jt_evidence(d, "ready_threads", ready);
        jt_evidence(d, "allocated_cpus", cpus);
        jt_evidence(d, "busy_cores", busy);
        d->explains = crowded ? JT_WHY_CORES : 0;
        d->share = crowded && !jt_case_may_use_gpus(c) ? 1 - jt_use_cpu_efficiency(&c->run->use) : 0;
        if (too_many) {
            JT_SAY(d, "gave the job %s CPU%s.", JT_ROUGHLY(cpus), cpus == 1 ? "" : "s");
            advise_on_threads(c, d, node);
            return true;
        }
        JT_SAY(d, "kept only %s of the job's %s cores busy.", JT_ROUGHLY(busy),
               JT_ROUGHLY(jt_ratio(node->cores_ppm, JT_MILLION)));
        JT_ADVISE(d, "Other work may share the cores. If not, the threads are bound to too few: %s",
                  c->dialect == JT_DIALECT_SLURM ? "srun --cpu-bind=none" : "mpirun --bind-to none");
        return true;
    }
    return false;
}

static bool has_a_rank_on_every_core(const struct jt_run *run)
{
    size_t ranks = 0;
    for (size_t i = 0; i < run->node_count; i++)
        ranks += run->nodes[i].detail ? run->nodes[i].detail->ranks.count : 0;
    return (double)ranks >= floor(jt_run_usable_cores(run));
}

/* time_ms is how long the job could take on that many CPUs. */
static void advise_fewer_cpus(const struct jt_case *c, struct jt_draft *d, const char *first, int64_t cpus,
                              int64_t time_ms)
{
    struct jt_request request = jt_request_held(c->run), fitting = jt_request_fitting(c->run);
    if (cpus >= request.cpus || (jt_case_uses_mpirun(c) && has_a_rank_on_every_core(c->run))) {
        JT_ADVISE(d, "The job mostly waited. Look for slow I/O, sleeps or idle time in the script.");
        return;
    }
    if (jt_case_uses_mpirun(c)) {
        JT_ADVISE(d, "If the program can use them, start a rank on every core: mpirun -np %.0f",
                  fmax(floor(jt_run_usable_cores(c->run)), 1));
        return;
    }
    request.cpus = cpus;
    if (!fitting.memory_polled && jt_known(request.memory_bytes))
        request.memory_bytes = fitting.memory_bytes;
    bool as_threads = c->dialect == JT_DIALECT_SLURM && cpus > 1 && request.nodes == 1;
    bool longer = jt_known(request.time_ms) && time_ms > jt_max(request.time_ms, c->run->record.elapsed_ms);
    request.time_ms = jt_time_with_margin(time_ms);
    JT_ADVISE(d, "%s, or %s", first, longer ? "allow more time and " : "");
    jt_advise(d, c,
              cpus == 1    ? "ask for one CPU"
              : as_threads ? "ask for fewer CPUs (for MPI, swap the two counts)"
                           : "ask for fewer CPUs",
              request, JT_ASK_CPUS | (longer ? JT_ASK_TIME : 0));
}

static void give_cpu_evidence(const struct jt_case *c, struct jt_draft *d)
{
    double efficiency = jt_use_cpu_efficiency(&c->run->use), cores = jt_run_usable_cores(c->run);
    d->severity = efficiency < jt_threshold(c->settings, JT_LOW_CPU_CRITICAL) ? JT_CRITICAL : JT_WARNING;
    d->share = 1 - efficiency;
    jt_evidence(d, "cpu_efficiency", efficiency);
    jt_evidence(d, "busy_cores", efficiency * cores);
    jt_evidence(d, "allocated_cores", cores);
}

/* Whether a run's idle cores may be the price of using GPUs. */
static bool gpus_come_first(const struct jt_case *c)
{
    return jt_case_may_use_gpus(c) || (!c->run->detail && !jt_known(c->run->record.gpus));
}

bool jt_rule_serial_job(const struct jt_case *c, struct jt_draft *d)
{
    const struct jt_run *run = c->run;
    double cores = jt_run_usable_cores(run), busy = jt_use_cpu_efficiency(&run->use) * cores;
    if (run->node_count != 1 || gpus_come_first(c) || !(cores >= jt_threshold(c->settings, JT_SERIAL_JOB_CORES)) ||
        !(busy <= jt_ratio(ONE_CORE_PPM, JT_MILLION)) || cores <= 1)
        return false;
    /* A mean of one core may also be many cores for a part of the time. */
    struct jt_timeline rates = { 0 };
    jt_walk_rates(JT_WALK(c->slices, JT_CPU_USED), &rates);
    double parallel = jt_ratio(jt_timeline_finish(&rates, ONE_CORE_PPM).excess, run->use.cpu_used_us);
    double ready = jt_walk_mean(JT_WALK(c->slices, JT_THREADS_READY)); /* one thread may also queue for its core */
    if (!(parallel < 0.05) || !(busy >= NEARLY || (ready >= NEARLY && ready <= 2 - NEARLY)))
        return false;
    give_cpu_evidence(c, d);
    JT_SAY(d, "Only one of the job's %s cores worked (CPU efficiency %s).", JT_ROUGHLY(cores),
           JT_PERCENT(busy / cores));
    advise_fewer_cpus(c, d, "Switch on the program's threads or MPI",
                      (int64_t)fmax(round(jt_ratio(run->nodes[0].cpus_ppm, run->nodes[0].cores_ppm)), 1),
                      run->record.elapsed_ms);
    return true;
}

/* What the efficiency may really be, given what a scheduler's total can hide. NaN if it proves nothing. */
static double best_case(const struct jt_case *c)
{
    const struct jt_run *run = c->run;
    double efficiency = jt_use_cpu_efficiency(&run->use);
    if (!run->use.cpu_stated)
        return jt_use_coverage(&run->use) >= JT_LEAST_COVERAGE ? efficiency : NAN;
    /* The time of killed processes is often lost, and so is that of ranks which ssh started on other nodes. */
    int64_t nodes = jt_request_held(run).nodes;
    if (!c->completed || jt_run_ran_out_of_memory(run) || (nodes > 1 && efficiency * (double)nodes < 1.05))
        return NAN;
    bool threads_known = true;
    for (size_t i = 0; i < run->charge.part_count; i++)
        threads_known &= jt_known(run->charge.parts[i].threads_per_core);
    return threads_known || run->record.cpus < 2 ? efficiency : 2 * efficiency; /* a CPU may be half a core */
}

bool jt_rule_low_cpu(const struct jt_case *c, struct jt_draft *d)
{
    const struct jt_run *run = c->run;
    if (!(best_case(c) < jt_threshold(c->settings, JT_LOW_CPU_BELOW)) || gpus_come_first(c))
        return false;
    double efficiency = jt_use_cpu_efficiency(&run->use), cores = jt_run_usable_cores(run);
    give_cpu_evidence(c, d);
    JT_SAY(d, "On average %s of %s %s busy (%s)%s.", JT_ROUGHLY(efficiency * cores), JT_ROUGHLY(cores),
           cores == 1 ? "core was" : "cores were", JT_PERCENT(efficiency),
           run->use.cpu_stated ? ", by the scheduler's count" : "");
    advise_fewer_cpus(c, d, "Run more threads or tasks", jt_cpus_enough(run), jt_time_on_fewer_cpus(run));
    return true;
}

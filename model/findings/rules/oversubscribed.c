#include "model/findings/rule.h"

#define CROWDED_BELOW 0.65 /* efficiency at which waiting threads mean that they cannot reach the idle cores */

static const struct jt_threshold threads_per_cpu = { "threads_per_cpu", JT_THRESHOLD_NUMBER, 1.5 };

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

static bool rule(const struct jt_case *c, struct jt_draft *d)
{
    double most = jt_threshold(c, &threads_per_cpu);
    for (const struct jt_node *node = c->run->nodes; node < c->run->nodes + c->run->node_count; node++) {
        if (!node->detail)
            continue;
        double ready = jt_ready_threads(node->detail);
        double busy = jt_busy_cores(node);
        /* Where the scheduler counts cores, the job has more hardware threads than CPUs. */
        double cpus = fmax(jt_ratio(node->cpus_ppm, JT_MILLION), jt_ratio(node->detail->pattern.cpus, 1));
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

const struct jt_finding jt_finding_oversubscribed = {
    .id = "oversubscribed",
    .headline = "threads queued for the CPUs",
    .needs = JT_NEEDS_COVERAGE,
    .explains = JT_WHY_QUEUEING,
    .thresholds = { &threads_per_cpu },
    .rule = rule,
};

#include "model/findings/rule.h"

#define WELL_LOADED 0.5 /* if even the busiest is below this, the others are not waiting for it */

static const struct jt_threshold below = { "below", JT_THRESHOLD_SHARE, 0.7 };

/* The loads of things that ought to be alike. */
struct spread {
    const char *what;
    double sum, count, lowest, highest;
    const char *lowest_host, *highest_host;
};

static void add_load(struct spread *spread, const char *host, double load)
{
    if (isnan(load))
        return;
    if (!spread->count || load < spread->lowest) {
        spread->lowest = load;
        spread->lowest_host = host;
    }
    if (!spread->count || load > spread->highest) {
        spread->highest = load;
        spread->highest_host = host;
    }
    spread->sum += load;
    spread->count++;
}

static bool is_uneven(const struct jt_case *c, const struct spread *spread)
{
    return spread->count > 1 && spread->highest >= WELL_LOADED &&
           spread->sum / spread->count / spread->highest < jt_threshold(c, &below);
}

/* Idle GPUs are left out, because they have a finding of their own. */
static struct spread over_gpus(const struct jt_case *c)
{
    struct spread spread = { "GPU" };
    for (size_t i = 0; i < c->gpu_count; i++)
        if (c->gpus[i].watched_well && !jt_gpu_is_idle(c, &c->gpus[i]))
            add_load(&spread, c->gpus[i].node->host, c->gpus[i].load);
    return spread;
}

static struct spread over_nodes(const struct jt_case *c)
{
    struct spread spread = { "node" };
    for (const struct jt_node *node = c->run->nodes; node < c->run->nodes + c->run->node_count; node++)
        if (jt_use_coverage(&node->use) >= JT_LEAST_COVERAGE)
            add_load(&spread, node->host, jt_use_cpu_efficiency(&node->use));
    return spread;
}

/* A rank's load is measured against an equal share of its node's cores. */
static struct spread over_ranks(const struct jt_case *c)
{
    struct spread spread = { "rank" };
    for (const struct jt_node *node = c->run->nodes; node < c->run->nodes + c->run->node_count; node++)
        for (size_t i = 0; node->detail && i < node->detail->ranks.count; i++) {
            const struct jt_members *ranks = &node->detail->ranks;
            /* In a finished run, a rank without an exit code lost its wrapper, so its CPU time is incomplete. */
            if (c->running || jt_known(ranks->items[i].exit_code))
                add_load(&spread, node->host,
                         jt_ratio(ranks->items[i].cpu_us, node->use.cpu_available_us) * (double)ranks->count);
        }
    return spread;
}

static bool rule(const struct jt_case *c, struct jt_draft *d)
{
    bool gpus = jt_case_may_use_gpus(c);
    double efficiency = jt_use_cpu_efficiency(&c->run->use);
    struct spread spread = gpus ? over_gpus(c) : over_nodes(c);
    if (!gpus && !is_uneven(c, &spread) && efficiency < jt_threshold(c, &below))
        spread = over_ranks(c);
    if (!is_uneven(c, &spread))
        return false;
    double mean = spread.sum / spread.count, scale = fmax(spread.highest, 1); /* a rank may exceed its share */
    d->share = gpus ? (1 - mean / spread.highest) * spread.count / (double)c->gpu_count
                    : fmin(1 - mean / spread.highest, 1 - efficiency);
    JT_SAY(d, "The busiest %s had a load of %s, and the least busy of %s", spread.what,
           JT_PERCENT(spread.highest / scale), JT_PERCENT(spread.lowest / scale));
    if (spread.highest_host != spread.lowest_host)
        JT_SAY(d, " (%s and %s)", spread.highest_host, spread.lowest_host);
    JT_SAY(d, ".");
    jt_evidence_text(d, "among", spread.what);
    jt_evidence(d, "highest_load", spread.highest / scale);
    jt_evidence(d, "mean_load", mean / scale);
    jt_evidence(d, "lowest_load", spread.lowest / scale);
    JT_ADVISE(d, "Divide the work evenly");
    if (gpus || jt_text_equal(spread.what, "rank"))
        JT_ADVISE(d, " among the %ss: the others wait for the busiest.", spread.what);
    else
        JT_ADVISE(d, ", and give each node as many tasks: %s",
                  c->dialect == JT_DIALECT_SLURM ? "srun --distribution=cyclic" : "mpirun --map-by node");
    return true;
}

const struct jt_finding jt_finding_imbalance = {
    .id = "imbalance",
    .headline = "the work was shared unevenly",
    .needs = JT_NEEDS_COVERAGE,
    .explains = JT_WHY_CORES | JT_WHY_GPU_LOAD,
    .thresholds = { &below },
    .rule = rule,
};

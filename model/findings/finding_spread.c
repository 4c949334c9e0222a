/* Findings about how work is spread over nodes, ranks and GPUs. */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "lib/base/memory.h"
#include "lib/base/number.h"
#include "lib/base/units.h"
#include "model/findings/finding_rules.h"

#define WORKING_CORES 0.1
#define NAMED_HOSTS 3
#define WELL_LOADED 0.5 /* if even the busiest is below this, the others are not waiting for it */

static bool is_idle(const struct jt_case *c, const struct jt_node *node)
{
    const struct jt_use *use = &node->use;
    /* A GPU that nobody measured may have done the node's work. */
    bool apu = jt_part_is_apu(&c->run->charge.parts[node->part]);
    int64_t gpus = jt_max(jt_or(node->gpus, c->run->record.gpus > 0), jt_max(use->gpus_measured, apu));
    return jt_use_coverage(use) >= JT_LEAST_COVERAGE &&
           jt_busy_cores(node) < jt_threshold(c->settings, JT_IDLE_NODE_BELOW) && gpus <= jt_or(use->gpus_idle, 0);
}

static void advise_on_idle_nodes(const struct jt_case *c, struct jt_draft *d, int64_t working)
{
    struct jt_request request = jt_request_held(c->run);
    request.nodes = working;
    if (jt_case_uses_mpirun(c))
        JT_ADVISE(d, "Check the host file, and spread the ranks over all hosts: mpirun --map-by node");
    else
        jt_advise(d, c,
                  c->dialect == JT_DIALECT_SLURM
                      ? "Start the program on every node, with srun, or ask for fewer nodes and tasks"
                      : "Start the program on every node, with mpirun, or ask for fewer",
                  request, JT_ASK_NODES);
}

bool jt_rule_idle_node(const struct jt_case *c, struct jt_draft *d)
{
    const struct jt_run *run = c->run;
    const struct jt_node *end = run->nodes + run->node_count;
    int64_t idle = 0, idle_gpus = 0, named = 0;
    double busiest = 0, share = 0;
    for (const struct jt_node *node = run->nodes; node < end; node++) {
        if (!is_idle(c, node)) {
            busiest = fmax(busiest, fmax(jt_busy_cores(node), jt_use_gpu_utilization(&node->use)));
            continue;
        }
        const struct jt_part *part = &run->charge.parts[node->part];
        idle++;
        idle_gpus += jt_or(node->use.gpus_idle, 0);
        share += jt_ratio(part->charged_us, run->charge.charged_us) / (double)part->nodes;
    }
    if (!idle || busiest < WORKING_CORES)
        return false;
    JT_SAY(d, "%" PRId64 " of the job's %zu nodes did nothing", idle, run->node_count);
    for (const struct jt_node *node = run->nodes; node < end && named < NAMED_HOSTS; node++)
        if (is_idle(c, node))
            JT_SAY(d, "%s%s", named++ ? ", " : ": ", node->host);
    JT_SAY(d, idle > named ? " and others." : ".");
    jt_evidence(d, "idle_nodes", (double)idle);
    jt_evidence(d, "allocated_nodes", (double)run->node_count);
    d->severity = 2 * idle >= (int64_t)run->node_count ? JT_CRITICAL : JT_WARNING;
    d->share = share;
    d->explains = idle_gpus && idle_gpus == run->use.gpus_idle ? JT_WHY_IDLE_GPUS : 0;
    advise_on_idle_nodes(c, d, (int64_t)run->node_count - idle);
    return true;
}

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
           spread->sum / spread->count / spread->highest < jt_threshold(c->settings, JT_IMBALANCE_BELOW);
}

/* Idle ones have a finding of their own. */
static struct spread over_gpus(const struct jt_case *c)
{
    struct spread spread = { "GPU" };
    for (size_t i = 0; i < c->gpu_count; i++)
        if (c->gpus[i].watched_well && c->gpus[i].load >= jt_threshold(c->settings, JT_IDLE_GPU_BELOW))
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

/* Each against an equal share of its node's cores. */
static struct spread over_ranks(const struct jt_case *c)
{
    struct spread spread = { "rank" };
    for (const struct jt_node *node = c->run->nodes; node < c->run->nodes + c->run->node_count; node++)
        for (size_t i = 0; node->detail && i < node->detail->ranks.count; i++) {
            const struct jt_members *ranks = &node->detail->ranks;
            /* One that neither ended nor runs still has lost its wrapper, and with it some of its time. */
            if (c->running || jt_known(ranks->items[i].exit_code))
                add_load(&spread, node->host,
                         jt_ratio(ranks->items[i].cpu_us, node->use.cpu_available_us) * (double)ranks->count);
        }
    return spread;
}

bool jt_rule_imbalance(const struct jt_case *c, struct jt_draft *d)
{
    bool gpus = jt_case_may_use_gpus(c);
    double efficiency = jt_use_cpu_efficiency(&c->run->use);
    struct spread spread = gpus ? over_gpus(c) : over_nodes(c);
    if (!gpus && !is_uneven(c, &spread) && efficiency < jt_threshold(c->settings, JT_IMBALANCE_BELOW))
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
    if (gpus || spread.what[0] == 'r')
        JT_ADVISE(d, " among the %ss: the others wait for the busiest.", spread.what);
    else
        JT_ADVISE(d, ", and give each node as many tasks: %s",
                  c->dialect == JT_DIALECT_SLURM ? "srun --distribution=cyclic" : "mpirun --map-by node");
    return true;
}

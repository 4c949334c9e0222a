/* Findings about storage. A node's counters are evidence only where the run had the node alone. */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "lib/base/memory.h"
#include "lib/base/number.h"
#include "lib/base/units.h"
#include "model/findings/finding_rules.h"

#define STARVED_CORES_BELOW 0.65
#define STARVED_GPUS_BELOW 0.5

/* The idle share of what the run is there for, if that is large; otherwise NaN. */
static double starved_share(const struct jt_case *c)
{
    const struct jt_use *use = &c->run->use;
    if (!jt_case_may_use_gpus(c))
        return jt_use_cpu_efficiency(use) < STARVED_CORES_BELOW ? 1 - jt_use_cpu_efficiency(use) : NAN;
    /* Of the GPUs in use: those that were never touched were not waiting for data. */
    double load = jt_ratio(use->gpu_load_ppm, jt_or(use->gpus_measured, 0) - jt_or(use->gpus_idle, 0)) / 1e6;
    return use->gpus_measured >= c->run->record.gpus && load < STARVED_GPUS_BELOW ? 1 - load : NAN;
}

/* The share of the time spent waiting for storage. The kernel's pressure misses waits on network file systems,
 * which show as blocked threads. NaN if neither was measured. */
static double waiting_share(const struct jt_case *c)
{
    struct jt_mean pressure = c->run->detail->counters.io_pressure;
    double blocked = jt_walk_mean(JT_WALK(c->slices, JT_THREADS_BLOCKED));
    double ready = jt_walk_mean(JT_WALK(c->slices, JT_THREADS_READY));
    bool suspended =
        c->run->nodes[0].use.held_ms - c->run->record.elapsed_ms > JT_MINUTE; /* frozen looks blocked */
    double threads = suspended ? NAN : blocked / fmax(blocked + ready, (double)c->run->node_count);
    double share = fmax(jt_ratio(pressure.part, pressure.whole), isnan(ready) ? NAN : threads);
    return share > 1 ? 1 : share;
}

static double stake_of_waiting(const struct jt_case *c, double waiting)
{
    double starved = starved_share(c);
    return starved > 0 && waiting >= jt_threshold(c->settings, JT_IO_BOUND_ABOVE) ? fmin(starved, waiting) : 0;
}

bool jt_rule_metadata_heavy(const struct jt_case *c, struct jt_draft *d)
{
    double highest = 0;
    for (const struct jt_node *node = c->run->nodes; node < c->run->nodes + c->run->node_count; node++)
        if (node->detail)
            highest = fmax(highest, jt_ratio(node->detail->counters.metadata_operations, node->use.held_ms) * 1000);
    if (!highest || highest < jt_threshold(c->settings, JT_METADATA_HEAVY_ABOVE))
        return false;
    int64_t operations = c->run->detail->counters.metadata_operations;
    d->share = stake_of_waiting(c, waiting_share(c));
    d->explains = d->share > 0 ? JT_WHY_CORES | JT_WHY_GPU_LOAD : 0;
    JT_SAY(d,
           "The job opened, listed or looked up files %" PRId64
           " times: %.0f a second on one node. That slows the shared file system for everyone.",
           operations, highest);
    jt_evidence(d, "metadata_operations", (double)operations);
    jt_evidence(d, "node_operations_per_second", highest);
    JT_ADVISE(d, "Keep files open, pack small ones into an archive, or unpack them on the node's own disk: tar -xf "
                 "data.tar -C \"${TMPDIR:-/tmp}\"");
    return true;
}

bool jt_rule_io_bound(const struct jt_case *c, struct jt_draft *d)
{
    const struct jt_use *use = &c->run->use;
    if (!c->run->node_count || isnan(starved_share(c)))
        return false;
    double waiting = waiting_share(c), share = stake_of_waiting(c, waiting);
    if (!(share > 0))
        return false;
    int64_t bytes = jt_add(use->io_read_bytes, use->io_write_bytes);
    d->share = share;
    JT_SAY(d, "The job waited for storage for %s of the time", JT_PERCENT(waiting));
    if (bytes > 0)
        JT_SAY(d, ", and moved %s", jt_format_size(bytes).text);
    JT_SAY(d, ".");
    jt_evidence(d, "waiting_share", waiting);
    jt_evidence(d, "read_bytes", jt_ratio(use->io_read_bytes, 1));
    jt_evidence(d, "write_bytes", jt_ratio(use->io_write_bytes, 1));
    jt_evidence(d, "cpu_efficiency", jt_use_cpu_efficiency(use));
    JT_ADVISE(d, "More cores will not help. Read and write less often and in larger pieces, or work on the node's "
                 "own disk: cp -r data \"${TMPDIR:-/tmp}\"");
    return true;
}

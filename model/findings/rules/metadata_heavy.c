#include "model/findings/rule.h"

static const struct jt_threshold per_second = { "per_second", JT_THRESHOLD_NUMBER, 1000 };

static bool rule(const struct jt_case *c, struct jt_draft *d)
{
    double highest = 0;
    for (const struct jt_node *node = c->run->nodes; node < c->run->nodes + c->run->node_count; node++)
        if (node->detail)
            highest = fmax(highest, jt_ratio(node->detail->counters.metadata_operations, node->use.held_ms) * 1000);
    if (!highest || highest < jt_threshold(c, &per_second))
        return false;
    int64_t operations = c->run->detail->counters.metadata_operations;
    d->share = jt_share_lost_waiting(c, jt_waiting_share(c));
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

const struct jt_finding jt_finding_metadata_heavy = {
    .id = "metadata_heavy",
    .headline = "it flooded the file system",
    .needs = JT_NEEDS_COVERAGE,
    .explains = JT_WHY_STORAGE,
    .thresholds = { &per_second },
    .rule = rule,
};

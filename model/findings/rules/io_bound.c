#include "model/findings/rule.h"

const struct jt_threshold jt_io_bound_above = { "above", JT_THRESHOLD_SHARE, 0.3 };

static bool rule(const struct jt_case *c, struct jt_draft *d)
{
    const struct jt_use *use = &c->run->use;
    if (!c->run->node_count || isnan(jt_starved_share(c)))
        return false;
    double waiting = jt_waiting_share(c), share = jt_share_lost_waiting(c, waiting);
    if (!(share > 0))
        return false;
    int64_t bytes = jt_add(use->io_read_bytes, use->io_write_bytes);
    d->share = share;
    JT_SAY(d, "The job waited for storage for %s of the time", JT_PERCENT(waiting));
    if (bytes > 0)
        JT_SAY(d, ", and moved %s", JT_SIZE(bytes));
    JT_SAY(d, ".");
    jt_evidence(d, "waiting_share", waiting);
    jt_evidence(d, "read_bytes", jt_ratio(use->io_read_bytes, 1));
    jt_evidence(d, "write_bytes", jt_ratio(use->io_write_bytes, 1));
    jt_evidence(d, "cpu_efficiency", jt_use_cpu_efficiency(use));
    JT_ADVISE(d, "More cores will not help. Read and write less often and in larger pieces, or work on the node's "
                 "own disk: cp -r data \"${TMPDIR:-/tmp}\"");
    return true;
}

const struct jt_finding jt_finding_io_bound = {
    .id = "io_bound",
    .headline = "it waited for storage",
    .needs = JT_NEEDS_COVERAGE,
    .explains = JT_WHY_STORAGE | JT_WHY_CORES | JT_WHY_GPU_LOAD,
    .thresholds = { &jt_io_bound_above },
    .rule = rule,
};

#include "collector/process/tree_gpus.h"

#include <stdlib.h>

#include "collector/process/given_gpus.h"
#include "lib/base/times.h"

void jt_tree_gpus_open(struct jt_tree_gpus *gpus, const struct jt_settings *settings, struct jt_recorder *recorder)
{
    *gpus = (struct jt_tree_gpus){ .node = { .settings = settings, .quiet = true },
                                   .share = { .node = &gpus->node, .earlier = &gpus->no_totals } };
    char *given = jt_given_gpus(settings->text[JT_SET_SYSFS_ROOT]);
    if (given)
        jt_job_gpus_assign(&gpus->share, given, recorder, jt_monotonic_ms());
    free(given);
}

void jt_tree_gpus_note(struct jt_tree_gpus *gpus, const struct jt_tree *tree, bool sampling,
                       struct jt_recorder *recorder)
{
    int64_t now = jt_monotonic_ms();
    if (!sampling && now < gpus->due_at)
        return;
    gpus->due_at = now + JT_SECOND;
    struct jt_pids pids = jt_tree_pids(tree);
    jt_gpus_poll(&gpus->node, now);
    jt_job_gpus_note(&gpus->share, sampling ? &pids : NULL, recorder, now);
    free(pids.items);
}

void jt_tree_gpus_close(struct jt_tree_gpus *gpus)
{
    jt_job_gpus_free(&gpus->share);
    jt_gpus_free(&gpus->node);
}

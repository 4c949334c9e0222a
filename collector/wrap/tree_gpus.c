#include "collector/wrap/tree_gpus.h"

#include <stdlib.h>

#include "collector/wrap/given_gpus.h"
#include "common/times.h"

void jt_tree_gpus_open(struct jt_tree_gpus *gpus, const struct jt_settings *settings, struct jt_recorder *recorder)
{
    static char nowhere[] = "/dev/null";
    *gpus = (struct jt_tree_gpus){ .settings = *settings };
    gpus->settings.text[JT_SET_MMPMON] = nowhere; /* as our child, it would count as the command's */
    gpus->devices = jt_devices_open(&gpus->settings);
    gpus->share = jt_job_devices_open(gpus->devices, &gpus->no_totals);
    char *given = jt_given_gpus(settings->text[JT_SET_SYSFS_ROOT]);
    if (given)
        jt_job_devices_assign(gpus->share, given, recorder);
    free(given);
}

static void drop_node_counters(struct jt_series *series)
{
    size_t kept = 0;
    for (size_t i = 0; i < series->count; i++)
        if (series->columns[i].metric >= JT_NODE_SHARED && series->columns[i].metric <= JT_NODE_ENERGY)
            free(series->columns[i].points);
        else
            series->columns[kept++] = series->columns[i];
    series->count = kept;
}

void jt_tree_gpus_note(struct jt_tree_gpus *gpus, const struct jt_tree *tree, bool sampling,
                       struct jt_recorder *recorder)
{
    if (!sampling && jt_monotonic_ms() < gpus->due_at)
        return;
    gpus->due_at = jt_monotonic_ms() + JT_SECOND;
    struct jt_pids pids = jt_tree_pids(tree);
    jt_job_devices_note(gpus->share, sampling ? &pids : NULL, recorder);
    drop_node_counters(&recorder->latest);
    free(pids.items);
}

void jt_tree_gpus_close(struct jt_tree_gpus *gpus)
{
    jt_job_devices_close(gpus->share);
    jt_devices_close(gpus->devices);
}

#include "record/metrics.h"

const struct jt_metric_row jt_metrics[JT_METRIC_END] = {
#define METRIC(number, id, ...) [id] = { __VA_ARGS__ },
#include "record/metrics.def"
#undef METRIC
};

unsigned jt_metric_columns(unsigned metric)
{
    enum jt_metric_scope scope = jt_metric_row(metric)->scope;
    if (scope == JT_PER_FILE_SYSTEM)
        return JT_FILE_SYSTEMS;
    if (scope == JT_PER_NETWORK)
        return JT_NETWORKS;
    return scope == JT_PER_JOB || scope == JT_PER_NODE;
}

struct jt_sample jt_sample_unknown(void)
{
    return (struct jt_sample){ { [0 ... JT_SAMPLE_SLOTS - 1] = JT_UNKNOWN } };
}

void jt_sample_add(struct jt_sample *sum, const struct jt_sample *part)
{
    for (unsigned i = 0; i < JT_SAMPLE_SLOTS; i++)
        sum->of[i] = jt_add(sum->of[i], part->of[i]);
}

void jt_sample_raise(struct jt_sample *highest, const struct jt_sample *seen)
{
    for (unsigned i = 0; i < JT_SAMPLE_SLOTS; i++)
        highest->of[i] = jt_max(highest->of[i], seen->of[i]);
}

#include "common/model/statement.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "common/hostlist.h"
#include "common/memory.h"
#include "common/number.h"
#include "common/series.h"
#include "common/times.h"

#define FIELD(member, kind) JT_FIELD(jt_statement, member, kind)
const struct jt_field jt_statement_fields[] = {
    FIELD(cluster, TEXT),        FIELD(raw_id, TEXT),
    FIELD(source, TEXT),         FIELD(job_id, TEXT),
    FIELD(parent_id, TEXT),      FIELD(name, TEXT),
    FIELD(user, TEXT),           FIELD(account, TEXT),
    FIELD(partition, TEXT),      FIELD(qos, TEXT),
    FIELD(reservation, TEXT),    FIELD(constraints, TEXT),
    FIELD(state, TEXT),          FIELD(exit_code, COUNT),
    FIELD(exit_signal, COUNT),   FIELD(submitted_at, TIME),
    FIELD(started_at, TIME),     FIELD(ended_at, TIME),
    FIELD(elapsed_ms, COUNT),    FIELD(time_limit_ms, COUNT),
    FIELD(hosts, TEXT),          FIELD(nodes, COUNT),
    FIELD(cpus, COUNT),          FIELD(gpus, COUNT),
    FIELD(memory_bytes, COUNT),  FIELD(gpu_types, TEXT),
    FIELD(stated_cpu_us, COUNT), FIELD(stated_memory_bytes, COUNT),
    FIELD(stated_oom, FLAG),     { 0 },
};

struct jt_statement *jt_statements_push(struct jt_statements *list)
{
    struct jt_statement *statement = JT_PUSH(list->items, list->count);
    jt_fields_init(jt_statement_fields, statement);
    return statement;
}

void jt_statements_free(struct jt_statements *list)
{
    for (size_t i = 0; i < list->count; i++)
        jt_fields_free(jt_statement_fields, &list->items[i]);
    free(list->items);
    *list = (struct jt_statements){ 0 };
}

static int check_names(const struct jt_statement *s, struct jt_error *err)
{
    enum { LABEL_MAX = 256 };
    const char *keys[] = { s->cluster, s->raw_id, s->job_id }, *labels[] = { s->user, s->account, s->partition };
    for (size_t i = 0; i < JT_COUNT(keys); i++) {
        if (!keys[i] || !jt_text_is_name(keys[i]))
            return jt_fail(err, EINVAL, "the cluster or job id is missing or malformed");
        if (labels[i] && strlen(labels[i]) > LABEL_MAX)
            return jt_fail(err, EINVAL, "the user, account or partition is longer than %d bytes", LABEL_MAX);
    }
    struct jt_strings hosts = { 0 };
    int result = s->hosts && jt_hostlist_expand(s->hosts, &hosts, err) < 0 ? jt_wrap(err, "bad node list") : 0;
    jt_strings_free(&hosts);
    return result;
}

int jt_statement_check(const struct jt_statement *s, struct jt_error *err)
{
    const int64_t longest = JT_RUN_LONGEST, most = 100 * JT_MILLION;
    if (s->started_at < 0 || s->elapsed_ms < 0 || s->cpus < 0)
        return jt_fail(err, EINVAL, "the start, elapsed time or CPU count is missing");
    if (jt_max(s->submitted_at, jt_max(s->started_at + jt_min(s->elapsed_ms, longest), s->ended_at)) > JT_TIME_MAX)
        return jt_fail(err, EINVAL, "a time lies after the year 2247");
    if (s->elapsed_ms > longest || s->ended_at > s->started_at + longest)
        return jt_fail(err, EINVAL, "the run lasts more than ten years");
    if (s->cpus > most || s->gpus > most || s->nodes > JT_HOSTS_MAX || s->memory_bytes > JT_VALUE_MAX)
        return jt_fail(err, EINVAL, "the run holds more CPUs, GPUs, nodes or memory than any machine has");
    return check_names(s, err);
}

static int by_run(const struct jt_statement *a, const struct jt_statement *b)
{
    int order = jt_compare(a->started_at, b->started_at);
    return order ? order : jt_compare(a->submitted_at, b->submitted_at);
}

static size_t distrust(const char *source)
{
    static const char *const order[] = { JT_SOURCE_SACCT, JT_SOURCE_PBS_LOG, JT_SOURCE_QSTAT, JT_SOURCE_JOBCOMP,
                                         JT_SOURCE_SWF };
    size_t place = 0;
    while (place < JT_COUNT(order) && !jt_text_equal(source, order[place]))
        place++;
    return place;
}

/* Within a run, the statement to believe first comes first. */
static int by_run_then_trust(const void *left, const void *right)
{
    const struct jt_statement *a = left, *b = right;
    int order = by_run(a, b);
    if (!order)
        order = jt_known(b->ended_at) - jt_known(a->ended_at);
    if (!order)
        order = jt_compare((int64_t)distrust(a->source), (int64_t)distrust(b->source));
    if (!order)
        order = jt_compare(b->elapsed_ms, a->elapsed_ms);
    return order ? order : jt_fields_compare(jt_statement_fields, b, a);
}

/* The one submit time that statements with this start give; unknown if none or several. */
static int64_t only_submit_time(const struct jt_statements *list, int64_t started_at)
{
    int64_t earliest = JT_UNKNOWN, latest = JT_UNKNOWN;
    for (size_t i = 0; i < list->count; i++)
        if (list->items[i].started_at == started_at) {
            earliest = jt_min(earliest, list->items[i].submitted_at);
            latest = jt_max(latest, list->items[i].submitted_at);
        }
    return earliest == latest ? latest : JT_UNKNOWN;
}

/* Slurm moves a job's start once its nodes have booted. What was said under the first start never closes. */
static bool start_was_moved(const struct jt_statements *list, size_t index)
{
    const struct jt_statement *s = &list->items[index];
    for (size_t i = index + 1; i < list->count && !jt_known(s->ended_at) && jt_known(s->submitted_at); i++)
        if (list->items[i].submitted_at == s->submitted_at && list->items[i].started_at > s->started_at)
            return true;
    return false;
}

static bool same_on_the_clock(int64_t a, int64_t b)
{
    return a == b || (jt_known(a) && jt_known(b) && llabs(a - b) == JT_HOUR);
}

/* jobcomp's text has local times and no elapsed time, so in the hour that the clocks repeat it can be an hour out.
 */
static void mend_repeated_hour(struct jt_statement *s, const struct jt_statements *list)
{
    const struct jt_statement *twin = NULL;
    for (size_t i = 0; i < list->count; i++) {
        const struct jt_statement *t = &list->items[i];
        if (!jt_text_equal(t->source, JT_SOURCE_SACCT))
            continue;
        if (by_run(s, t) == 0)
            return;

        if (jt_known(t->ended_at) && same_on_the_clock(s->started_at, t->started_at) &&
            same_on_the_clock(s->submitted_at, t->submitted_at) && same_on_the_clock(s->ended_at, t->ended_at) &&
            (!twin || by_run(t, twin) < 0))
            twin = t;
    }
    if (twin) {
        s->started_at = twin->started_at;
        s->submitted_at = twin->submitted_at;
    }
}

void jt_statements_merge(struct jt_statements *list)
{
    for (size_t i = 0; i < list->count; i++)
        if (jt_text_equal(list->items[i].source, JT_SOURCE_JOBCOMP))
            mend_repeated_hour(&list->items[i], list);
    for (size_t i = 0; i < list->count; i++)
        if (!jt_known(list->items[i].submitted_at))
            list->items[i].submitted_at = only_submit_time(list, list->items[i].started_at);
    JT_SORT(list->items, list->count, by_run_then_trust);

    struct jt_statements merged = { 0 };
    for (size_t i = 0; i < list->count; i++) {
        struct jt_statement *run = merged.count ? &merged.items[merged.count - 1] : NULL;
        if (!run || by_run(run, &list->items[i]) != 0)
            run = start_was_moved(list, i) ? NULL : jt_statements_push(&merged);
        if (run)
            jt_fields_fill(jt_statement_fields, run, &list->items[i]);
    }
    jt_statements_free(list);
    *list = merged;
}

#include "model/run/sched_record.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "lib/base/hostlist.h"
#include "lib/base/memory.h"
#include "lib/base/number.h"
#include "lib/base/times.h"
#include "model/run/changes.h"
#include "record/series.h"

#define FIELD(member, kind) JT_FIELD(jt_sched_record, member, kind)
const struct jt_field jt_sched_record_fields[] = {
    FIELD(cluster, TEXT),
    FIELD(raw_id, TEXT),
    FIELD(source, TEXT),
    FIELD(job_id, TEXT),
    FIELD(parent_id, TEXT),
    FIELD(name, TEXT),
    FIELD(user, TEXT),
    FIELD(account, TEXT),
    FIELD(partition, TEXT),
    FIELD(qos, TEXT),
    FIELD(reservation, TEXT),
    FIELD(constraints, TEXT),
    FIELD(state, TEXT),
    FIELD(exit_code, COUNT),
    FIELD(exit_signal, COUNT),
    FIELD(submitted_at, TIME),
    FIELD(started_at, TIME),
    FIELD(ended_at, TIME),
    FIELD(elapsed_ms, COUNT),
    FIELD(time_limit_ms, COUNT),
    FIELD(hosts, TEXT),
    FIELD(nodes, COUNT),
    FIELD(cpus, COUNT),
    FIELD(gpus, COUNT),
    FIELD(memory_bytes, COUNT),
    FIELD(gpu_types, TEXT),
    FIELD(stated_cpu_us, COUNT),
    FIELD(stated_memory_bytes, COUNT),
    FIELD(stated_oom, FLAG),
    FIELD(walltime_ms, COUNT),
    FIELD(doubts, COUNT),
    FIELD(start_stamp, TIME),
    FIELD(end_stamp, TIME),
    FIELD(event, TEXT),
    FIELD(reason, TEXT),
    FIELD(author, TEXT),
    FIELD(corrected_start, TIME),
    { 0 },
};

struct jt_sched_record *jt_sched_records_push(struct jt_sched_records *list)
{
    struct jt_sched_record *statement = JT_PUSH(list->items, list->count);
    jt_fields_init(jt_sched_record_fields, statement);
    return statement;
}

void jt_sched_records_free(struct jt_sched_records *list)
{
    for (size_t i = 0; i < list->count; i++)
        jt_fields_free(jt_sched_record_fields, &list->items[i]);
    free(list->items);
    *list = (struct jt_sched_records){ 0 };
}

static int check_names(const struct jt_sched_record *s, struct jt_error *err)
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

/* A stored statement is read again whenever its job is worked out anew, and then none may be negative. */
static int check_signs(const struct jt_sched_record *s, struct jt_error *err)
{
    for (const struct jt_field *field = jt_sched_record_fields; field->name; field++) {
        bool time = field->type == JT_FIELD_TIME;
        if ((time || field->type == JT_FIELD_COUNT) &&
            jt_or(*(const int64_t *)((const char *)s + field->offset), 0) < 0)
            return jt_fail(err, EINVAL, "%s %s", field->name, time ? "lies before 1970" : "is negative");
    }
    return 0;
}

int jt_sched_record_check(const struct jt_sched_record *s, struct jt_error *err)
{
    const int64_t longest = JT_RUN_LONGEST, most = 100 * JT_MILLION;
    bool partial = jt_text_equal(s->event, JT_CHANGE_CORRECTION);
    if (s->started_at < 0 || (!partial && (s->elapsed_ms < 0 || s->cpus < 0)))
        return jt_fail(err, EINVAL, "the start, elapsed time or CPU count is missing");
    if (jt_max(s->submitted_at, jt_max(jt_add(s->started_at, jt_min(s->elapsed_ms, longest)), s->ended_at)) >
        JT_TIME_MAX)
        return jt_fail(err, EINVAL, "a time lies after the year 2247");
    if (jt_max(s->elapsed_ms, s->walltime_ms) > longest || s->ended_at > s->started_at + longest)
        return jt_fail(err, EINVAL, "the run lasts more than ten years");
    if (s->cpus > most || s->gpus > most || s->nodes > JT_HOSTS_MAX || s->memory_bytes > JT_VALUE_MAX)
        return jt_fail(err, EINVAL, "the run holds more CPUs, GPUs, nodes or memory than any machine has");
    if (check_signs(s, err) < 0)
        return -1;
    /* Local times that were read in the wrong zone, or a clock that was set, account for less. */
    if (!partial && jt_known(s->ended_at) && s->elapsed_ms > jt_max(s->ended_at - s->started_at, 0) + JT_DAY)
        return jt_fail(err, EINVAL, "the elapsed time is over a day more than the time from start to end");
    return s->source ? check_names(s, err) : jt_fail(err, EINVAL, "the record names no source");
}

static int by_run(const struct jt_sched_record *a, const struct jt_sched_record *b)
{
    int order = jt_compare(a->started_at, b->started_at);
    return order ? order : jt_compare(a->submitted_at, b->submitted_at);
}

/* Within a run, the statement to believe first comes first. */
static int by_run_then_trust(const void *left, const void *right)
{
    const struct jt_sched_record *a = left, *b = right;
    int order = by_run(a, b);
    if (!order)
        order = jt_known(b->ended_at) - jt_known(a->ended_at);
    if (!order)
        order = jt_source_rank(a->source) - jt_source_rank(b->source);
    if (!order)
        order = jt_compare(b->elapsed_ms, a->elapsed_ms);
    return order ? order : jt_fields_compare(jt_sched_record_fields, b, a);
}

/* The one submit time that statements with this start give; unknown if none or several. */
static int64_t only_submit_time(const struct jt_sched_records *list, int64_t started_at)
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
static bool start_was_moved(const struct jt_sched_records *list, size_t index)
{
    const struct jt_sched_record *s = &list->items[index];
    for (size_t i = index + 1; i < list->count && !jt_known(s->ended_at) && jt_known(s->submitted_at); i++)
        if (list->items[i].submitted_at == s->submitted_at && list->items[i].started_at > s->started_at)
            return true;
    return false;
}

static bool may_be(const struct jt_sched_record *s, int doubt, int64_t own, int64_t other)
{
    return own == other ||
           (jt_or(s->doubts, 0) & doubt && jt_known(own) && jt_known(other) && llabs(own - other) == JT_HOUR);
}

/* Those whose times are beyond doubt come first, then the more trusted. */
static int by_sureness(const struct jt_sched_record *a, const struct jt_sched_record *b)
{
    int order = jt_known(a->doubts) - jt_known(b->doubts);
    return order ? order : jt_source_rank(a->source) - jt_source_rank(b->source);
}

static int by_sureness_then_run(const void *a, const void *b)
{
    int order = by_sureness(a, b);
    return order ? order : by_run_then_trust(a, b);
}

/* A local time in the hour that the clocks repeat may have been read an hour out. A surer statement settles it. */
static void mend_repeated_hour(struct jt_sched_record *s, const struct jt_sched_record *sorted)
{
    const struct jt_sched_record *twin = NULL;
    for (const struct jt_sched_record *t = sorted; by_sureness(t, s) < 0; t++) {
        if (!may_be(s, JT_DOUBT_START, s->started_at, t->started_at) ||
            !may_be(s, JT_DOUBT_SUBMIT, jt_or(s->submitted_at, t->submitted_at),
                    jt_or(t->submitted_at, s->submitted_at)) ||
            !may_be(s, JT_DOUBT_END, jt_or(s->ended_at, t->ended_at), jt_or(t->ended_at, s->ended_at)))
            continue;
        if (!twin || by_run(s, t) == 0)
            twin = t;
    }
    if (twin) {
        s->started_at = twin->started_at;
        s->submitted_at = jt_or(twin->submitted_at, s->submitted_at);
    }
}

/* Moves the statements that pass the test to another list, or frees them. The rest keep their order. */
static void take_out(struct jt_sched_records *list, bool (*test)(const struct jt_sched_records *list, size_t index),
                     struct jt_sched_records *to)
{
    size_t kept = 0;
    for (size_t i = 0; i < list->count; i++)
        if (!test(list, i))
            list->items[kept++] = list->items[i];
        else if (to)
            *jt_sched_records_push(to) = list->items[i];
        else
            jt_fields_free(jt_sched_record_fields, &list->items[i]);
    list->count = kept;
}

static bool is_event(const struct jt_sched_records *list, size_t index)
{
    return list->items[index].event;
}

static void join_by_run(struct jt_sched_records *list)
{
    JT_SORT(list->items, list->count, by_sureness_then_run);
    for (size_t i = 0; i < list->count; i++)
        if (jt_known(list->items[i].doubts))
            mend_repeated_hour(&list->items[i], list->items);
    for (size_t i = 0; i < list->count; i++)
        if (!jt_known(list->items[i].submitted_at))
            list->items[i].submitted_at = only_submit_time(list, list->items[i].started_at);
    JT_SORT(list->items, list->count, by_run_then_trust);

    size_t runs = 0;
    for (size_t i = 0; i < list->count; i++) {
        if (!runs || by_run(&list->items[runs - 1], &list->items[i]) != 0) {
            list->items[runs++] = list->items[i];
            continue;
        }
        struct jt_sched_record *run = &list->items[runs - 1], more = list->items[i];
        if (jt_known(run->ended_at) && !jt_known(more.ended_at)) /* "running" does not say how it ended */
            more.state = NULL;
        jt_fields_fill(jt_sched_record_fields, run, &more);
        jt_fields_free(jt_sched_record_fields, &list->items[i]);
    }
    list->count = runs;
}

void jt_sched_records_merge(struct jt_sched_records *list)
{
    struct jt_sched_records events = { 0 };
    take_out(list, is_event, &events);
    join_by_run(list);
    jt_changes_close_runs(list, &events);
    take_out(list, start_was_moved, NULL);
    if (events.count) {
        jt_changes_lower_runs(list, &events);
        jt_changes_correct_runs(list, &events);
    }
    for (size_t i = 0; i < list->count; i++)
        list->items[i].doubts = list->items[i].start_stamp = list->items[i].end_stamp = JT_UNKNOWN;
    jt_sched_records_free(&events);
}

#include "model/run/pieces.h"

#include <glib.h>
#include <stdlib.h>
#include <string.h>

#include "lib/base/memory.h"
#include "lib/base/number.h"
#include "lib/base/text.h"
#include "model/run/stated_use.h"
#include "model/run/states.h"

bool jt_is_finished_run(const struct jt_sched_record *record)
{
    return jt_known(record->started_at) && jt_known(record->ended_at) && !record->event;
}

bool jt_is_open_run(const struct jt_sched_record *record)
{
    return jt_known(record->started_at) && !jt_known(record->ended_at) && !record->event;
}

bool jt_may_be_cut(const struct jt_sched_record *record)
{
    return jt_text_equal(record->source, "sacct");
}

/* Midnight is on a quarter of an hour in every zone. 23:59:59 is as usual. */
bool jt_is_window_edge(int64_t time)
{
    return (time + JT_SECOND) % (15 * JT_MINUTE) <= JT_SECOND;
}

static int64_t length_of(const struct jt_sched_record *run)
{
    return run->ended_at - run->started_at;
}

static int64_t shared_time(const struct jt_sched_record *a, const struct jt_sched_record *b)
{
    return MIN(a->ended_at, b->ended_at) - MAX(a->started_at, b->started_at);
}

bool jt_runs_overlap(const struct jt_sched_record *a, const struct jt_sched_record *b)
{
    int64_t shared = shared_time(a, b);
    return shared > 0 && (shared > JT_MINUTE || 2 * shared > MIN(length_of(a), length_of(b)));
}

bool jt_run_lies_within(const struct jt_sched_record *run, const struct jt_sched_record *span)
{
    return run->started_at >= span->started_at && run->ended_at <= span->ended_at &&
           (run->started_at < span->ended_at || run->started_at == span->started_at);
}

static bool texts_differ(const char *a, const char *b)
{
    return a && b && strcmp(a, b) != 0;
}

static bool numbers_differ(int64_t a, int64_t b)
{
    return jt_known(a) && jt_known(b) && a != b;
}

static bool is_uid(const char *user)
{
    return !user[strspn(user, "0123456789")];
}

/* Memory is not among these, since dumps round it, or give the request in its place. */
const char *jt_charge_contradiction(const struct jt_sched_record *a, const struct jt_sched_record *b)
{
    if (texts_differ(a->user, b->user) && is_uid(a->user) == is_uid(b->user))
        return "user";
    if (texts_differ(a->account, b->account))
        return "account";
    if (texts_differ(a->partition, b->partition))
        return "partition";
    if (texts_differ(a->qos, b->qos))
        return "qos";
    if (numbers_differ(a->cpus, b->cpus))
        return "cpus";
    if (numbers_differ(a->gpus, b->gpus))
        return "gpus";
    return numbers_differ(a->nodes, b->nodes) ? "nodes" : NULL;
}

/* Slurm gives a requeued or resized run a new submit time, so pieces that share one belong together. Without it,
 * two that overlap in part could as well be one run in two time zones. */
static bool are_pieces(const struct jt_sched_record *a, const struct jt_sched_record *b)
{
    int64_t shared = shared_time(a, b);
    if (!jt_known(a->submitted_at) || !jt_known(b->submitted_at))
        return shared > 0 && shared == MIN(length_of(a), length_of(b));
    if (shared != 0)
        return shared > 0;
    return length_of(a) && length_of(b) && jt_is_window_edge(MAX(a->started_at, b->started_at)) &&
           !texts_differ(a->state, b->state) && !jt_state_is(a->state, JT_STATE_CONTINUED);
}

bool jt_are_one_run(const struct jt_sched_record *a, const struct jt_sched_record *b)
{
    /* After a resize, sacct and the completion log give one run different submit times. */
    if (numbers_differ(a->submitted_at, b->submitted_at))
        return a->started_at == b->started_at && jt_runs_overlap(a, b) && texts_differ(a->source, b->source);
    if (a->started_at == b->started_at)
        return true;
    if (jt_charge_contradiction(a, b))
        return false;
    if (jt_may_be_cut(a) && jt_may_be_cut(b))
        return are_pieces(a, b);
    if (!texts_differ(a->source, b->source) && a->reader_version == b->reader_version)
        return false;
    bool within = shared_time(a, b) == MIN(length_of(a), length_of(b));
    return jt_runs_overlap(a, b) && (within || (jt_known(a->submitted_at) && jt_known(b->submitted_at)));
}

static int by_trust(const struct jt_sched_record *a, const struct jt_sched_record *b)
{
    int order = jt_source_rank(a->source) - jt_source_rank(b->source);
    if (!order)
        order = jt_compare(b->elapsed_ms, a->elapsed_ms);
    return order ? order : jt_fields_compare(jt_sched_record_fields, b, a);
}

/* Finished ones come first, and a whole run before its pieces. */
static int by_span(const void *left, const void *right)
{
    const struct jt_sched_record *a = left, *b = right;
    int order = jt_known(b->ended_at) - jt_known(a->ended_at);
    if (!order)
        order = jt_compare(a->started_at, b->started_at);
    if (!order)
        order = jt_compare(b->ended_at, a->ended_at);
    return order ? order : by_trust(a, b);
}

/* The records of one run, ordered by span. */
struct run {
    struct jt_sched_record *records;
    size_t count;
    int64_t submitted_at, started_at, ended_at;
};

static const struct jt_sched_record *most_trusted(const struct run *run)
{
    const struct jt_sched_record *best = run->records;
    for (struct jt_sched_record *s = run->records; s < run->records + run->count; s++) {
        bool one_source = jt_text_equal(s->source, best->source);
        int order = one_source ? jt_compare(best->reader_version, s->reader_version) : 0;
        if ((order ? order : by_trust(s, best)) < 0)
            best = s;
    }
    return best;
}

/* The most trusted source decides. Another reaches beyond it only where it looks cut. */
static void find_times(struct run *run)
{
    const struct jt_sched_record *best = most_trusted(run);
    int64_t start = best->started_at, end = best->ended_at;
    run->submitted_at = best->submitted_at;
    for (struct jt_sched_record *s = run->records; s < run->records + run->count; s++) {
        run->submitted_at = jt_or(run->submitted_at, s->submitted_at);
        if (jt_may_be_cut(s)) {
            start = MIN(start, s->started_at);
            end = MAX(end, s->ended_at);
        }
    }
    run->started_at = start;
    run->ended_at = end;
    for (struct jt_sched_record *s = run->records; s < run->records + run->count; s++) {
        if (!jt_may_be_cut(best) || jt_charge_contradiction(best, s))
            continue;
        if (jt_is_window_edge(start) && s->started_at < start - JT_SECOND)
            run->started_at = MIN(run->started_at, s->started_at);
        if (jt_is_window_edge(end) && s->ended_at > end + JT_SECOND)
            run->ended_at = MAX(run->ended_at, s->ended_at);
    }
}

static bool is_whole(const struct run *run, const struct jt_sched_record *s)
{
    return s->started_at == run->started_at && s->ended_at == run->ended_at;
}

/* What the pieces add up to, or unknown if some record has the whole run. */
static int64_t elapsed_of_pieces(const struct run *run)
{
    int64_t elapsed = 0, reached = run->started_at;
    for (struct jt_sched_record *s = run->records; s < run->records + run->count; s++) {
        if (is_whole(run, s) && jt_known(s->elapsed_ms))
            return JT_UNKNOWN;
        int64_t end = MIN(s->ended_at, run->ended_at);
        if (end <= reached)
            continue;
        elapsed += jt_min(s->elapsed_ms, end - MAX(reached, s->started_at));
        reached = end;
    }
    return elapsed;
}

/* Without an elapsed time, a piece is the last of its source to be believed. */
static void join(struct run *run)
{
    find_times(run);
    int64_t elapsed = elapsed_of_pieces(run);
    for (struct jt_sched_record *s = run->records; s < run->records + run->count; s++) {
        if (!is_whole(run, s)) {
            s->elapsed_ms = elapsed;
            if (jt_may_be_cut(s))
                jt_stated_use_forget(s);
        }
        s->submitted_at = run->submitted_at;
        s->started_at = run->started_at;
        s->ended_at = run->ended_at;
    }
}

/* A running job is cut too, and the record of that belongs to the run that has since ended. */
static void join_open_pieces(struct jt_sched_records *list, size_t finished)
{
    const struct jt_sched_record *run = list->items, *last = list->items + finished;
    for (struct jt_sched_record *s = list->items + finished; s < list->items + list->count; s++) {
        while (run < last && run->ended_at <= s->started_at)
            run++;
        if (run < last && run->started_at < s->started_at && jt_may_be_cut(s) &&
            !numbers_differ(run->submitted_at, s->submitted_at)) {
            s->started_at = run->started_at;
            s->submitted_at = run->submitted_at;
        }
    }
}

/* A record without a submit time does not link two runs that have different ones. */
static bool belongs(const struct run *run, const struct jt_sched_record *record)
{
    bool linked = false;
    for (const struct jt_sched_record *s = run->records; s < run->records + run->count; s++) {
        bool one_run = jt_are_one_run(s, record);
        if (!one_run && s->started_at == record->started_at)
            return false;
        linked |= one_run;
    }
    return linked;
}

void jt_pieces_join(struct jt_sched_records *list)
{
    if (list->count < 2)
        return;
    JT_SORT(list->items, list->count, by_span);
    size_t finished = 0;
    while (finished < list->count && jt_known(list->items[finished].ended_at))
        finished++;
    for (size_t first = 0; first < finished;) {
        struct run run = { &list->items[first], 1 };
        while (first + run.count < finished && belongs(&run, &run.records[run.count]))
            run.count++;
        if (run.count > 1)
            join(&run);
        first += run.count;
    }
    join_open_pieces(list, finished);
}

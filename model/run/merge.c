#include "model/run/merge.h"

#include <stdlib.h>

#include "lib/base/memory.h"
#include "lib/base/number.h"
#include "lib/base/text.h"

/* The records of one release are written one after the other, so their seconds may differ. */
#define SAME_RELEASE (5 * JT_SECOND)

static bool is(const struct jt_sched_record *change, const char *kind)
{
    return jt_text_equal(change->event, kind);
}

/* How far the log's clock was ahead of UTC, if the record was written at about that time. */
static int64_t clock_offset(int64_t stamp, int64_t time)
{
    const int64_t step = 15 * JT_MINUTE, slack = 5 * JT_MINUTE, widest = 14 * JT_HOUR;
    if (!jt_known(stamp) || !jt_known(time) || llabs(stamp - time) > widest + slack)
        return JT_UNKNOWN;
    int64_t offset = (stamp - time + widest + step / 2) / step * step - widest;
    return llabs(stamp - time - offset) <= slack ? offset : JT_UNKNOWN;
}

/* A change has only a local time, read in the zone that the import was given. The run's own records have both kinds
 * of time, so they show whether that zone was the server's. */
static int64_t time_of(const struct jt_sched_record *change, const struct jt_sched_record *run)
{
    int64_t assumed = clock_offset(change->start_stamp, change->started_at);
    int64_t at_start = clock_offset(run->start_stamp, run->started_at);
    int64_t at_end = clock_offset(run->end_stamp, run->ended_at);
    int64_t shown = jt_or(at_end, at_start);
    bool zone_was_right = !jt_known(assumed) || !jt_known(shown) || assumed == at_start || assumed == at_end;
    return zone_was_right ? change->started_at : change->start_stamp - shown;
}

/* Ends each open run that was requeued. */
static void close_requeued_runs(struct jt_sched_records *runs, const struct jt_sched_records *changes)
{
    for (size_t r = 0; r < runs->count; r++) {
        struct jt_sched_record *run = &runs->items[r];
        int64_t end = JT_UNKNOWN;
        int64_t latest =
            run->started_at + jt_min(jt_min(run->time_limit_ms, JT_RUN_LONGEST) + JT_DAY, JT_RUN_LONGEST);
        if (r + 1 < runs->count)
            latest = jt_min(latest, run[1].started_at);
        for (size_t e = 0; e < changes->count && !jt_known(run->ended_at); e++) {
            int64_t time = time_of(&changes->items[e], run);
            /* A requeue in the very second of the start ended the run before, if there is one. */
            if (is(&changes->items[e], JT_CHANGE_REQUEUE) && time >= run->started_at + (r > 0) && time <= latest)
                end = jt_min(end, time);
        }
        if (!jt_known(end))
            continue;
        run->ended_at = end;
        run->elapsed_ms = end - run->started_at;
        run->walltime_ms = JT_UNKNOWN;
        free(run->state);
        run->state = jt_strdup("requeued");
    }
}

struct timed_change {
    int64_t time;
    const struct jt_sched_record *change;
};

struct history {
    struct timed_change *items;
    size_t count;
};

/* Within one second: a phase ends before the next starts, and allocations only shrink. */
static int by_time(const void *left, const void *right)
{
    const struct timed_change *a = left, *b = right;
    int order = jt_compare(a->time, b->time);
    if (!order)
        order = is(b->change, JT_CHANGE_PHASE_END) - is(a->change, JT_CHANGE_PHASE_END);
    if (!order)
        order = jt_compare(b->change->cpus, a->change->cpus);
    return order ? order : jt_fields_compare(jt_sched_record_fields, a->change, b->change);
}

static struct history during(const struct jt_sched_record *run, const struct jt_sched_records *changes)
{
    struct history found = { 0 };
    for (size_t e = 0; e < changes->count && jt_known(run->ended_at); e++) {
        const struct jt_sched_record *change = &changes->items[e];
        int64_t time = time_of(change, run), slack = is(change, JT_CHANGE_PHASE_LAST) ? SAME_RELEASE : 0;
        if (!is(change, JT_CHANGE_CORRECTION) && time >= run->started_at && time <= run->ended_at + slack)
            *JT_PUSH(found.items, found.count) = (struct timed_change){ time, change };
    }
    JT_SORT(found.items, found.count, by_time);
    return found;
}

/* A second that has both a suspension and a resumption leaves the job as it was. */
static int64_t suspended_within(const struct history *all, int64_t from, int64_t to)
{
    int64_t sum = 0;
    bool suspended = false;
    for (size_t i = 0; i < all->count;) {
        int64_t time = all->items[i].time;
        bool stops = false, goes_on = false;
        for (; i < all->count && all->items[i].time == time; i++) {
            stops |= is(all->items[i].change, JT_CHANGE_SUSPEND);
            goes_on |= is(all->items[i].change, JT_CHANGE_RESUME);
        }
        if (stops != goes_on)
            suspended = stops;
        if (suspended)
            sum += jt_max(jt_min(i < all->count ? all->items[i].time : to, to) - jt_max(time, from), 0);
    }
    return sum;
}

/* The walltime stands still during a suspension, so it bounds one whose resumption is not in the log. */
static void take_off_suspensions(struct jt_sched_record *run, const struct history *all)
{
    int64_t length = run->ended_at - run->started_at;
    int64_t suspended = suspended_within(all, run->started_at, run->ended_at);
    run->elapsed_ms = jt_max(length - suspended, jt_min(jt_or(run->walltime_ms, 0), length));
}

static void add_phase(struct jt_sched_records *phases, const struct jt_sched_record *run,
                      const struct jt_sched_record *held, int64_t from, int64_t to, int64_t walltime_ms)
{
    struct jt_sched_record phase = *run;
    phase.hosts = held->hosts;
    phase.nodes = held->nodes;
    phase.cpus = held->cpus;
    phase.gpus = held->gpus;
    phase.memory_bytes = held->memory_bytes;
    phase.started_at = from;
    phase.ended_at = to;
    phase.walltime_ms = walltime_ms;
    if (from > run->started_at) {
        phase.submitted_at = from;
        phase.stated_memory_bytes = JT_UNKNOWN;
    }
    if (to < run->ended_at) {
        phase.state = (char *)"resizing";
        phase.exit_code = phase.exit_signal = JT_UNKNOWN;
    }
    jt_fields_fill(jt_sched_record_fields, jt_sched_records_push(phases), &phase);
}

static void add_phases(struct jt_sched_records *phases, const struct jt_sched_record *run,
                       const struct history *all)
{
    const struct jt_sched_record *held = run;
    int64_t from = run->started_at, walltime_ms = run->walltime_ms;
    for (size_t i = 0; i < all->count; i++) {
        const struct jt_sched_record *change = all->items[i].change;
        int64_t time = all->items[i].time;
        bool ends = is(change, JT_CHANGE_PHASE_END), starts = is(change, JT_CHANGE_PHASE_START);
        if (is(change, JT_CHANGE_PHASE_LAST) && held != run) {
            held = change;
            walltime_ms = change->walltime_ms;
        }
        if ((!ends && !starts) || time >= run->ended_at)
            continue;
        if (time > from + (starts && held != run ? SAME_RELEASE : 0)) {
            add_phase(phases, run, ends ? change : held, from, time, ends ? change->walltime_ms : JT_UNKNOWN);
            from = time;
        }
        held = change;
        walltime_ms = JT_UNKNOWN;
    }
    add_phase(phases, run, held, from, run->ended_at, walltime_ms);
}

/* Only the job's CPU time is known. Its phases share it as they share the allocated CPU time. */
static void share_cpu_time(struct jt_sched_record *phases, size_t count, int64_t used_us)
{
    int64_t whole = 0, before = 0;
    for (size_t i = 0; i < count; i++)
        whole = jt_add(whole, jt_scale(phases[i].cpus, phases[i].elapsed_ms, JT_SECOND));
    for (size_t i = 0; i < count && jt_known(used_us); i++) {
        int64_t after = jt_add(before, jt_scale(phases[i].cpus, phases[i].elapsed_ms, JT_SECOND));
        if (whole)
            phases[i].stated_cpu_us = jt_scale(used_us, after, whole) - jt_scale(used_us, before, whole);
        else
            phases[i].stated_cpu_us = i ? 0 : used_us;
        before = after;
    }
}

/* Splits finished runs where they released nodes, as Slurm does on a resize, and takes suspensions off. */
static void split_into_phases(struct jt_sched_records *runs, const struct jt_sched_records *changes)
{
    struct jt_sched_records phases = { 0 };
    for (size_t r = 0; r < runs->count; r++) {
        const struct jt_sched_record *run = &runs->items[r];
        struct history all = during(run, changes);
        size_t first = phases.count;
        if (!all.count) {
            jt_fields_fill(jt_sched_record_fields, jt_sched_records_push(&phases), run);
            continue;
        }
        add_phases(&phases, run, &all);
        for (size_t i = first; i < phases.count; i++)
            take_off_suspensions(&phases.items[i], &all);
        share_cpu_time(&phases.items[first], phases.count - first, run->stated_cpu_us);
        free(all.items);
    }
    jt_sched_records_free(runs);
    *runs = phases;
}

static int by_time_made(const void *left, const void *right)
{
    const struct jt_sched_record *a = left, *b = right;
    int order = jt_compare(a->started_at, b->started_at);
    return order ? order : jt_fields_compare(jt_sched_record_fields, a, b);
}

static void correct(struct jt_sched_record *run, const struct jt_sched_record *correction)
{
    struct jt_sched_record fields = *correction, corrected;
    fields.source = fields.job_id = fields.event = fields.reason = fields.author = NULL;
    fields.started_at = fields.corrected_start = JT_UNKNOWN;
    if (jt_known(fields.elapsed_ms))
        run->walltime_ms = JT_UNKNOWN;
    jt_fields_init(jt_sched_record_fields, &corrected);
    jt_fields_fill(jt_sched_record_fields, &corrected, &fields);
    jt_fields_fill(jt_sched_record_fields, &corrected, run);
    jt_fields_free(jt_sched_record_fields, run);
    *run = corrected;
}

/* A later correction wins over an earlier one, field by field. */
static void apply_corrections(struct jt_sched_records *runs, struct jt_sched_records *changes)
{
    JT_SORT(changes->items, changes->count, by_time_made);
    for (const struct jt_sched_record *change = changes->items; change < changes->items + changes->count; change++)
        for (size_t r = 0; r < runs->count && is(change, JT_CHANGE_CORRECTION); r++) {
            struct jt_sched_record *run = &runs->items[r];
            if (run->started_at == change->corrected_start &&
                run->submitted_at == jt_or(change->submitted_at, run->submitted_at))
                correct(run, change);
        }
}

static int by_run(const struct jt_sched_record *a, const struct jt_sched_record *b)
{
    int order = jt_compare(a->started_at, b->started_at);
    return order ? order : jt_compare(a->submitted_at, b->submitted_at);
}

/* Within a run, the record to believe first comes first. */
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

/* The one submit time that records with this start give; unknown if none or several. */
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

/* Slurm moves a job's start once its nodes have booted. The record with the first start stays open for ever. */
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
static int by_certainty(const struct jt_sched_record *a, const struct jt_sched_record *b)
{
    int order = jt_known(a->doubts) - jt_known(b->doubts);
    return order ? order : jt_source_rank(a->source) - jt_source_rank(b->source);
}

static int by_certainty_then_run(const void *a, const void *b)
{
    int order = by_certainty(a, b);
    return order ? order : by_run_then_trust(a, b);
}

/* A local time in the hour that the clocks repeat may have been read an hour out. A more certain record decides. */
static void mend_repeated_hour(struct jt_sched_record *s, const struct jt_sched_record *sorted)
{
    const struct jt_sched_record *twin = NULL;
    for (const struct jt_sched_record *t = sorted; by_certainty(t, s) < 0; t++) {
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

/* Moves the records that pass the test to another list, or frees them. The rest keep their order. */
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

static bool is_change(const struct jt_sched_records *list, size_t index)
{
    return list->items[index].event;
}

static void join_by_run(struct jt_sched_records *list)
{
    JT_SORT(list->items, list->count, by_certainty_then_run);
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
    jt_auto(jt_sched_records) changes = { 0 };
    take_out(list, is_change, &changes);
    join_by_run(list);
    close_requeued_runs(list, &changes);
    take_out(list, start_was_moved, NULL);
    if (changes.count) {
        split_into_phases(list, &changes);
        apply_corrections(list, &changes);
    }
    for (size_t i = 0; i < list->count; i++)
        list->items[i].doubts = list->items[i].start_stamp = list->items[i].end_stamp = JT_UNKNOWN;
}

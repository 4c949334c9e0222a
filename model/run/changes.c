#include "model/run/changes.h"

#include <stdlib.h>

#include "lib/base/memory.h"
#include "lib/base/number.h"
#include "lib/base/text.h"

/* The records of one release are written one after the other, so their seconds may differ. */
#define SAME_RELEASE (5 * JT_SECOND)

static bool is(const struct jt_sched_record *event, const char *kind)
{
    return jt_text_equal(event->event, kind);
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

/* An event has only a local time, read in the zone that the import was given. The run's own records have both kinds
 * of time, so they show whether that zone was the server's. */
static int64_t time_of(const struct jt_sched_record *event, const struct jt_sched_record *run)
{
    int64_t assumed = clock_offset(event->start_stamp, event->started_at),
            at_start = clock_offset(run->start_stamp, run->started_at),
            at_end = clock_offset(run->end_stamp, run->ended_at), shown = jt_or(at_end, at_start);
    bool stands = !jt_known(assumed) || !jt_known(shown) || assumed == at_start || assumed == at_end;
    return stands ? event->started_at : event->start_stamp - shown;
}

void jt_changes_close_runs(struct jt_sched_records *runs, const struct jt_sched_records *events)
{
    for (size_t r = 0; r < runs->count; r++) {
        struct jt_sched_record *run = &runs->items[r];
        int64_t end = JT_UNKNOWN;
        int64_t latest =
            run->started_at + jt_min(jt_min(run->time_limit_ms, JT_RUN_LONGEST) + JT_DAY, JT_RUN_LONGEST);
        if (r + 1 < runs->count)
            latest = jt_min(latest, run[1].started_at);
        for (size_t e = 0; e < events->count && !jt_known(run->ended_at); e++) {
            int64_t time = time_of(&events->items[e], run);
            /* One in the second of the start is that of the run before, if there is any. */
            if (is(&events->items[e], JT_CHANGE_REQUEUE) && time >= run->started_at + (r > 0) && time <= latest)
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

struct happening {
    int64_t time;
    const struct jt_sched_record *event;
};

struct happenings {
    struct happening *items;
    size_t count;
};

/* Within one second: a phase ends before the next starts, and allocations only shrink. */
static int by_time(const void *left, const void *right)
{
    const struct happening *a = left, *b = right;
    int order = jt_compare(a->time, b->time);
    if (!order)
        order = is(b->event, JT_CHANGE_PHASE_END) - is(a->event, JT_CHANGE_PHASE_END);
    if (!order)
        order = jt_compare(b->event->cpus, a->event->cpus);
    return order ? order : jt_fields_compare(jt_sched_record_fields, a->event, b->event);
}

static struct happenings during(const struct jt_sched_record *run, const struct jt_sched_records *events)
{
    struct happenings found = { 0 };
    for (size_t e = 0; e < events->count && jt_known(run->ended_at); e++) {
        const struct jt_sched_record *event = &events->items[e];
        int64_t time = time_of(event, run), slack = is(event, JT_CHANGE_PHASE_LAST) ? SAME_RELEASE : 0;
        if (!is(event, JT_CHANGE_CORRECTION) && time >= run->started_at && time <= run->ended_at + slack)
            *JT_PUSH(found.items, found.count) = (struct happening){ time, event };
    }
    JT_SORT(found.items, found.count, by_time);
    return found;
}

/* A second that has both a suspension and a resumption leaves the job as it was. */
static int64_t suspended_within(const struct happenings *all, int64_t from, int64_t to)
{
    int64_t sum = 0;
    bool suspended = false;
    for (size_t i = 0; i < all->count;) {
        int64_t time = all->items[i].time;
        bool stops = false, goes_on = false;
        for (; i < all->count && all->items[i].time == time; i++) {
            stops |= is(all->items[i].event, JT_CHANGE_SUSPEND);
            goes_on |= is(all->items[i].event, JT_CHANGE_RESUME);
        }
        suspended = stops != goes_on ? stops : suspended;
        if (suspended)
            sum += jt_max(jt_min(i < all->count ? all->items[i].time : to, to) - jt_max(time, from), 0);
    }
    return sum;
}

/* The walltime stands still during a suspension, so it bounds one whose resumption is not in the log. */
static void take_off_suspensions(struct jt_sched_record *run, const struct happenings *all)
{
    int64_t length = run->ended_at - run->started_at;
    int64_t suspended = suspended_within(all, run->started_at, run->ended_at);
    run->elapsed_ms = jt_max(length - suspended, jt_min(jt_or(run->walltime_ms, 0), length));
}

static void add_phase(struct jt_sched_records *phases, const struct jt_sched_record *run,
                      const struct jt_sched_record *held, int64_t from, int64_t to, int64_t walltime_ms)
{
    struct jt_sched_record model = *run;
    model.hosts = held->hosts;
    model.nodes = held->nodes;
    model.cpus = held->cpus;
    model.gpus = held->gpus;
    model.memory_bytes = held->memory_bytes;
    model.started_at = from;
    model.ended_at = to;
    model.walltime_ms = walltime_ms;
    if (from > run->started_at) {
        model.submitted_at = from;
        model.stated_memory_bytes = JT_UNKNOWN;
    }
    if (to < run->ended_at) {
        model.state = (char *)"resizing";
        model.exit_code = model.exit_signal = JT_UNKNOWN;
    }
    jt_fields_fill(jt_sched_record_fields, jt_sched_records_push(phases), &model);
}

static void add_phases(struct jt_sched_records *phases, const struct jt_sched_record *run,
                       const struct happenings *all)
{
    const struct jt_sched_record *held = run;
    int64_t from = run->started_at, walltime_ms = run->walltime_ms;
    for (size_t i = 0; i < all->count; i++) {
        const struct jt_sched_record *event = all->items[i].event;
        int64_t time = all->items[i].time;
        bool ends = is(event, JT_CHANGE_PHASE_END), starts = is(event, JT_CHANGE_PHASE_START);
        if (is(event, JT_CHANGE_PHASE_LAST) && held != run) {
            held = event;
            walltime_ms = event->walltime_ms;
        }
        if ((!ends && !starts) || time >= run->ended_at)
            continue;
        if (time > from + (starts && held != run ? SAME_RELEASE : 0)) {
            add_phase(phases, run, ends ? event : held, from, time, ends ? event->walltime_ms : JT_UNKNOWN);
            from = time;
        }
        held = event;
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
        phases[i].stated_cpu_us =
            whole ? jt_scale(used_us, after, whole) - jt_scale(used_us, before, whole) : (i ? 0 : used_us);
        before = after;
    }
}

void jt_changes_lower_runs(struct jt_sched_records *runs, const struct jt_sched_records *events)
{
    struct jt_sched_records lowered = { 0 };
    for (size_t r = 0; r < runs->count; r++) {
        const struct jt_sched_record *run = &runs->items[r];
        struct happenings all = during(run, events);
        size_t first = lowered.count;
        if (!all.count) {
            jt_fields_fill(jt_sched_record_fields, jt_sched_records_push(&lowered), run);
            continue;
        }
        add_phases(&lowered, run, &all);
        for (size_t i = first; i < lowered.count; i++)
            take_off_suspensions(&lowered.items[i], &all);
        share_cpu_time(&lowered.items[first], lowered.count - first, run->stated_cpu_us);
        free(all.items);
    }
    jt_sched_records_free(runs);
    *runs = lowered;
}

static int by_making(const void *left, const void *right)
{
    const struct jt_sched_record *a = left, *b = right;
    int order = jt_compare(a->started_at, b->started_at);
    return order ? order : jt_fields_compare(jt_sched_record_fields, a, b);
}

static void correct(struct jt_sched_record *run, const struct jt_sched_record *correction)
{
    struct jt_sched_record changes = *correction, right;
    changes.source = changes.job_id = changes.event = changes.reason = changes.author = NULL;
    changes.started_at = changes.corrected_start = JT_UNKNOWN;
    if (jt_known(changes.elapsed_ms))
        run->walltime_ms = JT_UNKNOWN;
    jt_fields_init(jt_sched_record_fields, &right);
    jt_fields_fill(jt_sched_record_fields, &right, &changes);
    jt_fields_fill(jt_sched_record_fields, &right, run);
    jt_fields_free(jt_sched_record_fields, run);
    *run = right;
}

void jt_changes_correct_runs(struct jt_sched_records *runs, struct jt_sched_records *events)
{
    JT_SORT(events->items, events->count, by_making);
    for (const struct jt_sched_record *event = events->items; event < events->items + events->count; event++)
        for (size_t r = 0; r < runs->count && is(event, JT_CHANGE_CORRECTION); r++) {
            struct jt_sched_record *run = &runs->items[r];
            if (run->started_at == event->corrected_start &&
                run->submitted_at == jt_or(event->submitted_at, run->submitted_at))
                correct(run, event);
        }
}

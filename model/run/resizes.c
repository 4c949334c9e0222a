#include "model/run/resizes.h"

#include <glib.h>

#include "lib/base/memory.h"
#include "lib/base/number.h"
#include "lib/base/text.h"

static bool is_resize(const struct jt_sched_record *s)
{
    return jt_text_equal(s->event, JT_CHANGE_RESIZE);
}

/* Readers without a version kept a resize as a run of no length. */
static bool is_empty_phase(const struct jt_sched_record *s)
{
    return !s->event && s->ended_at == s->started_at && jt_text_equal(s->state, "resizing");
}

static bool is_finished_run(const struct jt_sched_record *s)
{
    return !s->event && jt_known(s->ended_at) && jt_text_equal(s->source, "jobcomp");
}

/* A resize comes before the run that it starts. */
static int by_start(const void *left, const void *right)
{
    const struct jt_sched_record *a = left, *b = right;
    int order = jt_compare(a->started_at, b->started_at);
    if (!order)
        order = is_resize(b) - is_resize(a);
    return order ? order : jt_fields_compare(jt_sched_record_fields, a, b);
}

/* Only the record of a job's end says when it first started. */
static void hand_back_first_starts(struct jt_sched_records *list)
{
    int64_t first = JT_UNKNOWN;
    for (size_t i = list->count; i-- > 0;) {
        struct jt_sched_record *s = &list->items[i];
        if (is_finished_run(s) && jt_known(s->first_started_at))
            first = s->first_started_at;
        else if (is_resize(s) && first < s->started_at)
            s->first_started_at = first;
    }
}

/* As in sacct, a run that starts with a resize has that time as its submit time too. */
static void make_run(struct jt_sched_record *resize, int64_t resize_before)
{
    int64_t start = jt_or(resize_before, resize->first_started_at);
    if (!jt_known(start))
        return;
    resize->ended_at = resize->started_at;
    resize->started_at = start;
    resize->elapsed_ms = resize->ended_at - start;
    resize->submitted_at = jt_or(resize_before, resize->submitted_at);
    g_clear_pointer(&resize->event, free);
}

void jt_resizes_into_runs(struct jt_sched_records *list)
{
    bool any = false;
    for (size_t i = 0; i < list->count; i++)
        any |= is_resize(&list->items[i]);
    if (!any)
        return;
    jt_sched_records_take_out(list, is_empty_phase, NULL);
    JT_SORT(list->items, list->count, by_start);
    hand_back_first_starts(list);
    int64_t before = JT_UNKNOWN, last = JT_UNKNOWN;
    bool ended = false;
    for (struct jt_sched_record *s = list->items; s < list->items + list->count; s++) {
        if (is_finished_run(s)) {
            if (s->started_at == last)
                s->submitted_at = last;
            ended = true;
        } else if (is_resize(s)) {
            if (s->started_at != last)
                before = ended ? JT_UNKNOWN : last;
            last = s->started_at;
            ended = false;
            make_run(s, before);
        }
    }
    jt_sched_records_take_out(list, is_resize, NULL);
}

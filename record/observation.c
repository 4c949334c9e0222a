#include "record/observation.h"

#include <errno.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>

#include "lib/base/memory.h"
#include "lib/base/number.h"
#include "record/chunk.h"

static int by_subject(const struct jt_subject *a, const struct jt_subject *b)
{
    if (a->token != b->token)
        return a->token > b->token ? 1 : -1;
    return strcmp(a->host, b->host);
}

struct indexed {
    struct jt_subject subject; /* first, so that a bare subject can be searched for */
    size_t place;
};

static int by_whole_subject(const void *left, const void *right)
{
    const struct jt_subject *a = left, *b = right;
    int order = by_subject(a, b);
    if (!order)
        order = strcmp(a->raw_id, b->raw_id);
    return order ? order : strcmp(a->cluster, b->cluster);
}

static void free_index(struct jt_observations *list)
{
    tdestroy(list->index, free);
    list->index = NULL;
}

struct jt_observation *jt_observation_of(struct jt_observations *list, const struct jt_subject *subject)
{
    if (list->count && by_whole_subject(&list->items[list->latest].subject, subject) == 0)
        return &list->items[list->latest];
    struct indexed **found = tfind(subject, &list->index, by_whole_subject);
    list->latest = found ? (*found)->place : list->count;
    if (found)
        return &list->items[list->latest];
    struct indexed *indexed = jt_alloc(1, sizeof *indexed);
    *indexed = (struct indexed){ *subject, list->count };
    if (!tsearch(indexed, &list->index, by_whole_subject))
        abort(); /* out of memory */
    struct jt_observation *observation = JT_PUSH(list->items, list->count);
    observation->subject = *subject;
    jt_fields_init(jt_event_fields, &observation->facts);
    return observation;
}

int jt_observations_add(struct jt_observations *list, const struct jt_record *record, struct jt_error *err)
{
    if (record->type == JT_RECORD_CHUNK) {
        if (jt_chunk_read(record, NULL, err) < 0) /* first, so that a bad chunk adds nothing */
            return -1;
        return jt_chunk_read(record, &jt_observation_of(list, &record->subject)->series, err);
    }
    if (record->type == JT_RECORD_SEGMENT)
        return jt_fail(err, EINVAL, "a segment belongs in a database or an export");
    struct jt_timed_event timed = { .at = record->at };
    if (jt_event_read(record, &timed.event, err) < 0)
        return -1;
    struct jt_observation *observation = jt_observation_of(list, &record->subject);
    *JT_PUSH(observation->events, observation->event_count) = timed;
    return 0;
}

int jt_observations_add_all(struct jt_observations *list, const void *bytes, size_t size, struct jt_error *err)
{
    struct jt_record record;
    struct jt_error later;
    int result = 0;
    for (struct jt_record_stream stream = { bytes, size }; stream.at < size;) {
        size_t at = stream.at;
        struct jt_error *report = result < 0 ? &later : err;
        if (jt_record_next(&stream, &record, report) < 0 || jt_observations_add(list, &record, report) < 0)
            result = jt_wrap(report, "byte %zu", at);
    }
    return result;
}

static int latest_first(const void *left, const void *right)
{
    const struct jt_timed_event *a = left, *b = right;
    return a->at != b->at ? jt_compare(b->at, a->at) : jt_fields_compare(jt_event_fields, &b->event, &a->event);
}

static int by_start(const void *left, const void *right)
{
    const struct jt_observation *a = left, *b = right;
    return a->first_at != b->first_at ? jt_compare(a->first_at, b->first_at) : by_subject(&a->subject, &b->subject);
}

void jt_observations_finish(struct jt_observations *list)
{
    for (size_t i = 0; i < list->count; i++) {
        struct jt_observation *o = &list->items[i];
        jt_series_sort(&o->series);
        jt_series_span(&o->series, &o->first_at, &o->last_at);
        JT_SORT(o->events, o->event_count, latest_first);
        for (size_t e = 0; e < o->event_count; e++) {
            jt_fields_fill(jt_event_fields, &o->facts, &o->events[e].event);
            o->first_at = jt_min(o->first_at, o->events[e].at);
            o->last_at = jt_max(o->last_at, o->events[e].at);
        }
    }
    free_index(list);
    JT_SORT(list->items, list->count, by_start);
}

void jt_observation_write_end(struct jt_observation *observation, struct jt_buffer *records)
{
    observation->facts.ended = true;
    jt_event_write(records, &observation->subject, observation->last_at, &observation->facts);
}

void jt_observations_free(struct jt_observations *list)
{
    for (size_t i = 0; i < list->count; i++) {
        struct jt_observation *o = &list->items[i];
        jt_series_free(&o->series);
        jt_fields_free(jt_event_fields, &o->facts);
        for (size_t e = 0; e < o->event_count; e++)
            jt_fields_free(jt_event_fields, &o->events[e].event);
        free(o->events);
    }
    free(list->items);
    free(list->set_aside);
    free_index(list);
    *list = (struct jt_observations){ 0 };
}

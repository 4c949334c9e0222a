/* observation.h: all the records of one subject, put together. Order and repeats do not matter. */
#pragma once

#include "record/event.h"
#include "record/series.h"

struct jt_observation {
    struct jt_subject subject;
    struct jt_series series;
    struct jt_event facts; /* field by field, the latest that any event knew */
    int64_t first_at, last_at;
    struct jt_timed_event {
        int64_t at;
        struct jt_event event;
    } * events;
    size_t event_count;
};

/* Starts as { 0 }. */
struct jt_observations {
    struct jt_observation *items;
    size_t count;
    char *set_aside; /* why the job's samples are not here, or NULL; see sample_cache.h */
    bool incomplete; /* its events are not here either, and one observation stands for all */
    void *index;     /* a search tree of the items' subjects, until the list is finished */
    size_t latest;   /* the place of the item last asked for */
};

/* For a list that is not finished. Adds it if it is not there. Holds until another is added. */
struct jt_observation *jt_observation_of(struct jt_observations *list, const struct jt_subject *subject);
/* Takes a chunk or an event; sample_cache.h takes segments too. A bad record adds nothing. */
int jt_observations_add(struct jt_observations *list, const struct jt_record *record, struct jt_error *err);
/* The same for records laid end to end. A bad one is skipped, and the first such is the error returned. */
int jt_observations_add_all(struct jt_observations *list, const void *bytes, size_t size, struct jt_error *err);
/* Call once, after the last record: works out facts and spans, and orders the list by first_at. */
void jt_observations_finish(struct jt_observations *list);
/* For a finished one whose collector is gone: appends the event that ends it at its last sample. */
void jt_observation_write_end(struct jt_observation *observation, struct jt_buffer *records);
void jt_observations_free(struct jt_observations *list);

/* The part of an observation that belongs to one run. */
struct jt_slice {
    const struct jt_observation *observation;
    int64_t from, to; /* JT_UNKNOWN and INT64_MAX where it is not cut */
};

struct jt_slices {
    struct jt_slice *items;
    size_t count;
};

/* batch.h: facts on their way into the database. Storing a batch twice is the same as storing it once. Departed
 * users get their pseudonyms here. */
#pragma once

#include "ingest/store/sched_records.h"
#include "record/record.h"

struct jt_stored {
    int64_t new_runs, updated_runs;
    json_t *set_aside; /* { place, reason } for each row that is newly set aside; or NULL */
    json_t *conflicts; /* the same for each scheduler record that was refused, newly or again */
};

/* Starts as { 0 }. A batch that is used again caches the ids of observations, so a long-lived source keeps one. */
struct jt_batch {
    struct jt_record_rows *records; /* from nodes */
    struct jt_sched_records sched_records;
    json_t *set_aside;
    size_t record_count, self_count, bytes; /* self_count of the records are of self runs */
    struct jt_stored stored;                /* what the latest write or commit did, if it succeeded */
    bool vouched;                           /* its scheduler records are stored even if they conflict with others */
    /* If set, this may derive the keys of the scheduler records as they are written. The rest are queued. */
    int (*derive)(void *context, struct jt_job_keys *keys, struct jt_db *db, struct jt_error *err);
    void *context;
};

/* Where input came from, and what that channel is trusted with. What a record says of itself is never enough. */
struct jt_channel {
    const char *place;
    const char *owner; /* of self runs; NULL if the channel does not know who wrote */
    bool cluster;      /* it may carry a scheduler's jobs */
    bool segments;     /* it is an export, the only input that may carry segments */
    size_t offset;     /* of the input within its place */
};

/* Sets aside what is bad, with the reason, and goes on. */
void jt_batch_add_records(struct jt_batch *batch, const void *bytes, size_t size, const struct jt_channel *from);
/* The same for a bounded amount at the start of a file, and returns how many bytes that is. Give it JT_SLICE_INPUT
 * bytes, or all that are left. It takes them all only at the file's end. */
enum { JT_SLICE_BYTES = 1 << 20, JT_SLICE_INPUT = JT_SLICE_BYTES + JT_RECORD_MAX + 16 };
size_t jt_batch_add_slice(struct jt_batch *batch, const void *bytes, size_t size, const struct jt_channel *from);
/* Copies a record that has passed jt_sched_record_check. */
void jt_batch_add_sched_record(struct jt_batch *batch, const struct jt_sched_record *record);
void jt_batch_set_aside(struct jt_batch *batch, const void *bytes, size_t size, const struct jt_channel *from,
                        const char *reason);
/* Sets aside only a note with the input's hash and place: see jt_withheld_note. */
void jt_withhold(struct jt_batch *batch, const void *bytes, size_t size, const char *place, const char *reason);
bool jt_batch_is_full(const struct jt_batch *batch);

/* Writes within the caller's transaction; free the batch afterwards.  */
int jt_batch_write(struct jt_batch *batch, struct jt_db *db, struct jt_error *err);
/* Writes in a transaction of its own. On failure the batch is kept for another try; on success it is empty. */
int jt_batch_commit(struct jt_batch *batch, struct jt_db *db, struct jt_error *err);
/* Commits the batch, logs what was newly set aside, and returns how much that is. */
int jt_batch_store(struct jt_batch *batch, struct jt_db *db, struct jt_error *err);
void jt_batch_free(struct jt_batch *batch);

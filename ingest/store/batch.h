/* batch.h: facts on their way into the database. Storing a batch twice is the same as storing it once. */
#pragma once

#include "ingest/store/record_rows.h"
#include "ingest/store/sched_record_row.h"
#include "lib/db/connection.h"

/* Starts as { 0 }. */
struct jt_batch {
    struct jt_record_rows records;
    json_t *set_aside;
    struct jt_buffer statements; /* a JSON array */
    size_t bytes;
};

/* Where input came from, and what that channel vouches for. A record's own word is never enough. */
struct jt_channel {
    const char *place;
    const char *owner; /* of self runs; NULL if the channel does not know who wrote */
    bool cluster;      /* it may speak for a scheduler's jobs */
    bool segments;     /* it is an export, which alone may bring them */
};

/* Sets aside what is bad, with the reason, and goes on. */
void jt_batch_add_records(struct jt_batch *batch, const void *bytes, size_t size, const struct jt_channel *from);
/* The statement must have passed jt_sched_record_check. */
void jt_batch_add_sched_record(struct jt_batch *batch, const struct jt_sched_record *statement);
void jt_batch_add_sched_record_row(struct jt_batch *batch, const struct jt_sched_record_row *row);
void jt_batch_set_aside(struct jt_batch *batch, const void *bytes, size_t size, const struct jt_channel *from,
                        const char *reason);

bool jt_batch_is_full(const struct jt_batch *batch);

struct jt_stored {
    int64_t new_runs, updated_runs;
    json_t *set_aside; /* an array of { place, reason } for what is newly so, or NULL; the caller releases it */
};
/* Within the caller's transaction. Sets stored, after a failure too. */
int jt_batch_write(struct jt_batch *batch, struct jt_db *db, struct jt_stored *stored, struct jt_error *err);
/* On failure the batch is unchanged, for another try; on success it is empty. */
int jt_batch_commit(struct jt_batch *batch, struct jt_db *db, struct jt_stored *stored, struct jt_error *err);
/* Commits the batch, logs what was newly set aside, and returns how much that is. */
int jt_batch_store(struct jt_batch *batch, struct jt_db *db, struct jt_error *err);
void jt_batch_free(struct jt_batch *batch);

/* job_keys.h: a list of job keys, with the facts that are stored about each. A job key is the unit of storing and
 * of deriving. */
#pragma once

#include "lib/db/connection.h"
#include "model/run/run.h"

/* A row of the table statement. */
struct jt_stored_record {
    int64_t digest;
    char *said; /* JSON */
    bool only_imported;
    int64_t version; /* of the row: it changes with every update */
};

struct jt_job_key {
    char *cluster, *raw_id, *owner;
    /* jt_job_keys_read sets these two. */
    struct jt_stored_record *stored;
    size_t stored_count;
    bool observed; /* a node saw it */
    /* Only jt_job_keys_read_with_neighbours sets these: records of other keys that may be of the same job. */
    struct jt_stored_record *neighbours;
    size_t neighbour_count;
    struct jt_sched_records records; /* all of its scheduler records, once they are parsed */
    struct jt_link_end *links;       /* jt_chains_read sets them */
    size_t link_count;
    bool pending;        /* its runs have yet to be derived from these facts */
    bool put_off;        /* it is pending only because its batch was full */
    int64_t can_wait_ms; /* how long, if the only news is that a run still goes on; else unknown */
};

/* Starts as { 0 }. */
struct jt_job_keys {
    struct jt_job_key *items;
    size_t count;
};

/* Copies the names. The key is pending. */
struct jt_job_key *jt_job_keys_add(struct jt_job_keys *keys, const char *cluster, const char *raw_id,
                                   const char *owner);
void jt_job_keys_free(struct jt_job_keys *keys);
int jt_job_keys_read(struct jt_job_keys *keys, struct jt_db *db, struct jt_error *err);
/* job_ids is an array, with each key's id as people know it. */
int jt_job_keys_read_with_neighbours(struct jt_job_keys *keys, const char *job_ids, struct jt_db *db,
                                     struct jt_error *err);
/* Appends the record that the row holds. */
int jt_stored_record_parse(const struct jt_stored_record *row, struct jt_sched_records *records,
                           struct jt_error *err);

/* Job keys as three parameters, for `unnest($1::text[], $2::text[], $3::text[])`. Starts as { 0 }. */
struct jt_key_params {
    struct jt_buffer clusters, raw_ids, owners;
    size_t count;
};
void jt_key_params_add(struct jt_key_params *params, const struct jt_job_key *key);
void jt_key_params_free(struct jt_key_params *params);
#define JT_KEY_VALUES(params) (params).clusters.data, (params).raw_ids.data, (params).owners.data

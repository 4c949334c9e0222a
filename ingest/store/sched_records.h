/* sched_records.h: stores schedulers' records in the table statement. Whatever the order in which records come, and
 * however often, the table ends up the same, unless they conflict: then the first stands. */
#pragma once

#include "ingest/store/job_keys.h"

struct jt_record_counts {
    int64_t new_runs, updated_runs; /* runs that had no record, and known runs that got another */
    json_t *conflicts; /* the records that were refused, as rows to set aside; or NULL. The caller releases it. */
};

/* Within a transaction. Sorts the records, and adds their job keys to `keys`. A key is pending if its records have
 * changed. It then has them all, parsed, unless a stored one cannot be read. See admission.h for `vouched`. */
int jt_sched_records_store(struct jt_sched_records *records, bool vouched, struct jt_job_keys *keys,
                           struct jt_record_counts *counts, struct jt_db *db, struct jt_error *err);
/* Queues the keys that are pending. */
int jt_job_keys_queue(const struct jt_job_keys *keys, struct jt_db *db, struct jt_error *err);

/* About how many bytes the record takes, for limiting the size of batches. */
size_t jt_sched_record_size(const struct jt_sched_record *record);
/* By raw id, then cluster. */
int jt_sched_record_by_key(const void *left, const void *right);
/* In that order. Records of one key keep theirs. */
void jt_sched_records_sort(struct jt_sched_records *records);

/* checks.h: what the audit's checks share: its state, its items, and the wording of differences. Every check leaves
 * out the job keys that wait to be derived. */
#pragma once

#include "lib/db/connection.h"
#include "model/run/run.h"

struct jt_audit {
    struct jt_db *db;
    struct jt_rate_book rates;
    GTimeZone *zone;
    json_t *report;
    json_t *wrong_job_rows; /* by cluster: their "count", and the "first" and "last" day */
    /* For the comparison with a dump: */
    json_t *batch;         /* the records that wait to be compared, each with its "line" */
    json_t *spans;         /* the dump's times, by cluster: see audit_expected.sql */
    json_t *reported;      /* a set of items, since a dump may repeat a run */
    GHashTable *mentioned; /* the hashes of the stored runs that the dump has */
    struct jt_stored_ids *stored;
};

int jt_audit_charges(struct jt_audit *audit, struct jt_error *err);
/* key is a row of audit_keys.sql. What is wrong is counted in wrong_job_rows. */
void jt_audit_job_rows(struct jt_audit *audit, const json_t *key, const struct jt_runs *runs);
int jt_audit_doubles(struct jt_audit *audit, struct jt_error *err);
int jt_audit_hosts(struct jt_audit *audit, struct jt_error *err);

/* What an item is about. Any member may be NULL; start is in RFC 3339. */
struct jt_audit_subject {
    const char *cluster, *job_id, *start, *host;
};
/* Borrows a row's "cluster", "job_id", "started_at" and "host". */
struct jt_audit_subject jt_audit_subject_of(const json_t *row);

/* Adds an item to the report. Scripts rely on the kind, so its name never changes. at_stake_us may be unknown, and
 * its sign is dropped. */
void jt_audit_add(struct jt_audit *audit, const char *kind, struct jt_audit_subject subject, int64_t at_stake_us,
                  const char *fmt, ...) __attribute__((format(printf, 5, 6)));
/* What the stored rates make of a record. The caller frees the charge. */
void jt_audit_price(const struct jt_audit *audit, const struct jt_sched_record *record, struct jt_charge *charge);

/* Adds the separator that another cause needs, and returns causes. */
struct jt_buffer *jt_audit_next_cause(struct jt_buffer *causes);
/* Adds "KEY is STORED, not RIGHT" for each key in which the two objects differ. */
void jt_audit_contrast_rows(struct jt_buffer *causes, const json_t *stored, const json_t *right);
/* Adds how a stored run differs from a dump's record. What the dump leaves out is no difference. */
void jt_audit_contrast_dump(struct jt_buffer *causes, const json_t *stored, const json_t *dumped);
/* Lists the values that an admin's correction sets. */
void jt_audit_list_corrected(struct jt_buffer *list, const json_t *correction);

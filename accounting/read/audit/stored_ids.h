/* stored_ids.h: what is stored under the job ids that a dump names, and how a record of the dump finds its run. The
 * cost of a record does not grow with the number of its id's runs. Records are JSON objects. */
#pragma once

#include "lib/db/connection.h"

struct jt_stored_ids;
struct jt_stored_id;

struct jt_stored_ids *jt_stored_ids_new(void);
void jt_stored_ids_free(struct jt_stored_ids *ids);

/* Reads the ids of an array of records. What was borrowed from an earlier call may be freed. */
int jt_stored_ids_read(struct jt_stored_ids *ids, const json_t *records, struct jt_db *db, struct jt_error *err);
/* For one of those records. */
const struct jt_stored_id *jt_stored_id_of(const struct jt_stored_ids *ids, const json_t *record);

bool jt_stored_id_is_pending(const struct jt_stored_id *id); /* it waits to be derived */

struct jt_nearest_run {
    const json_t *run; /* NULL if the id has none */
    bool same;         /* it has the record's start, or overlaps the record and has no other submit time */
};
/* Of the runs that are the same as the record, or else of all, the one whose start is nearest. */
struct jt_nearest_run jt_stored_id_nearest(const struct jt_stored_id *id, const json_t *record);

/* These two give nothing unless changes or corrections have altered the id's runs. */

/* The finished runs that the record overlaps, as a new array. */
json_t *jt_stored_id_overlapped(const struct jt_stored_id *id, const json_t *record);
/* The stored records with the same start, or the same changes with the same time stamp: an array, or NULL. */
const json_t *jt_stored_id_records_like(const struct jt_stored_id *id, const json_t *record);

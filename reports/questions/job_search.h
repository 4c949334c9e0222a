/* job_search.h: finds which jobs are on a page of a list. docs/internals/storage.md explains how. */
#pragma once

#include "reports/questions/question.h"

/* A job's key, and what orders it in a list. */
struct jt_job_place {
    int64_t sort_key; /* if it is unknown, the job comes after the others in either direction */
    int64_t listed_at;
    char *raw_id, *cluster, *owner;
    int64_t job_since;
};
extern const struct jt_field jt_job_place_fields[];

struct jt_job_search {
    const struct jt_viewer *viewer;
    const struct jt_filter *filter;
    const char *text;        /* part of the name, or the id; NULL for any */
    const char *among;       /* a JSON array with the keys of the only jobs to search; NULL for all */
    const char *sort_column; /* of the table job; NULL orders by start alone */
    bool ascending;
    const struct jt_job_place *after; /* NULL for the first page */
    size_t limit;
};

/* An array of up to `limit` struct jt_job_place, in order; NULL on failure. Call it in a transaction of one
 * snapshot. */
GArray *jt_job_search(struct jt_db *db, const struct jt_job_search *search, struct jt_error *err);

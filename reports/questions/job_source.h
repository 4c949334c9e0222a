/* job_source.h: where the questions job, jobs and compare find their runs: in the database, or in the files of
 * `jobtally run`. They reach the database in no other way, so the static jobtally can have them too. */
#pragma once

#include "reports/documents/job_document.h"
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

/* An empty array of struct jt_job_place, which owns their text. */
GArray *jt_job_places_new(void);
/* Negative if left comes first in the search's order. */
int jt_job_places_compare(const void *left, const void *right, void *search);
/* Orders the places, and keeps the first search->limit different ones. */
void jt_job_places_keep_first(GArray *places, const struct jt_job_search *search);

struct jt_job_source {
    /* Adds what the id could mean, given the parameters cluster and user, for jt_job_choose. */
    int (*find)(const struct jt_query *q, const struct jt_job_id *id, struct jt_runs *runs, struct jt_error *err);
    /* The places on a page, in order; NULL on failure. */
    GArray *(*search)(const struct jt_query *q, const struct jt_job_search *search, struct jt_error *err);
    /* Adds the jobs at the places that the last search gave. */
    int (*list)(const struct jt_query *q, const GArray *places, struct jt_listed_jobs *jobs, struct jt_error *err);
    /* The zone of typed dates and times, for the caller to release; NULL on failure. */
    GTimeZone *(*zone)(const struct jt_query *q, struct jt_error *err);
    void *context;
};
extern const struct jt_job_source jt_stored_jobs; /* the query's database */

/* query.h: the questions that can be asked. The command line and HTTP both come through here, with the same
 * parameter names, and get the same documents. */
#pragma once

#include "common/db/connection.h"
#include "common/model/run.h"
#include "reports/filter.h"
#include "reports/series/document.h"

/* Whose runs may be seen. Both NULL: everyone's. Another's job looks like no job. */
struct jt_viewer {
    char *user, *account;
};

struct jt_question {
    struct jt_db *db;
    const struct jt_viewer *viewer;
    const json_t *parameters; /* names to strings; "id" holds the job id */
    GTimeZone *zone;
};

struct jt_query {
    const struct jt_option *options[2]; /* its parameters */
    /* NULL on failure, with EINVAL if a parameter is at fault and ENOENT for no such job. */
    json_t *(*answer)(const struct jt_question *question, struct jt_error *err);
    /* The document as text for a person; the caller frees it. */
    char *(*render)(const json_t *document);
    char *(*render_csv)(const json_t *document); /* NULL if it is no list */
};
extern const struct jt_query jt_job_query, jt_series_query, jt_jobs_query, jt_usage_query;
extern const struct jt_option jt_job_options[], jt_page_options[], jt_usage_options[];

json_t *jt_ask(const struct jt_query *query, struct jt_db *db, const struct jt_viewer *viewer,
               const json_t *parameters, struct jt_error *err);
/* The records in the database. It checks no viewer: give it only a job that jt_ask has answered with. */
struct jt_samples jt_samples_stored(struct jt_db *db);
/* Adds rows of the table run to runs. */
int jt_runs_from_rows(struct jt_runs *runs, const json_t *rows, struct jt_error *err);

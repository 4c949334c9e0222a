/* query.h: the questions that can be asked. The command line and HTTP both come through here, with the same
 * parameter names, and get the same documents. */
#pragma once

#include "lib/db/connection.h"
#include "model/run/run.h"
#include "reports/documents/series/document.h"
#include "reports/questions/filter.h"
#include "reports/server/auth/claim.h"

/* Whose runs may be seen: the user's, and all of the accounts'. With neither, everyone's. The two are the first
 * parameters of every query, and schema/baseline/6_access.sql has the rule. Another's job looks like no job. */
struct jt_viewer {
    char *user;
    char *accounts;        /* one on a line */
    char *name;            /* to greet; may be NULL */
    bool is_person;        /* the name is a user's, not an account's or a token's */
    struct jt_claim claim; /* what a server's caller proved */
};
bool jt_viewer_is_admin(const struct jt_viewer *viewer);
void jt_viewer_free(struct jt_viewer *viewer);

struct jt_question {
    struct jt_db *db;
    const struct jt_viewer *viewer;
    const json_t *parameters; /* names to strings; "id" holds the job id */
    GTimeZone *zone;
    const struct jt_settings *settings;
};

struct jt_query {
    const struct jt_option *options[3]; /* its parameters */
    /* NULL on failure, with EINVAL if a parameter is at fault and ENOENT for no such job. */
    json_t *(*answer)(const struct jt_question *question, struct jt_error *err);
    /* The document as text for a person; the caller frees it. */
    char *(*render)(const json_t *document);
    char *(*render_csv)(const json_t *document); /* NULL if it is no list */
    const char *zone_only_for;                   /* if set, the question has a zone only with this parameter */
};
extern const struct jt_query jt_job_query, jt_series_query, jt_jobs_query, jt_usage_query;
extern const struct jt_option jt_job_options[], jt_page_options[], jt_usage_options[];

json_t *jt_ask(const struct jt_query *query, struct jt_db *db, const struct jt_settings *settings,
               const struct jt_viewer *viewer, const json_t *parameters, struct jt_error *err);
/* The records in the database. It checks no viewer: give it only a job that jt_ask has answered with. */
struct jt_samples jt_samples_stored(struct jt_db *db);
/* Adds one row of a binary result, which has the columns of the table run and "by_node". */
int jt_runs_from_result(struct jt_runs *runs, const PGresult *result, int place, struct jt_error *err);
/* Adds rows of the table run to runs. */
int jt_runs_from_rows(struct jt_runs *runs, const json_t *rows, struct jt_error *err);

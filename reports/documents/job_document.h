/* job_document.h: a job's runs as the JSON document of docs/users/figures.md. Every other form renders that
 * document. `sections` are the [finding ID] sections of the settings, which give the findings their links.
 *
 * Lists of jobs, runs and nodes can be long. Given `lazy`, they become lazy lists, for JSON and CSV. If that is
 * NULL, the document is for a page, and items beyond a table's first rows have only the keys that pages read. */
#pragma once

#include <glib.h>

#include "model/run/run.h"
#include "reports/render/columns.h"

/* For a page. It takes at least one run, ordered by start. */
json_t *jt_job_document(const struct jt_run *const *runs, size_t count, const struct jt_strings *sections);
/* For showing a finding as its run stores it: gives it the site's link, and drops any that was stored. */
void jt_finding_set_link(json_t *finding, const struct jt_strings *sections);

struct jt_job_id {
    const char *text; /* without "raw:"; points into what was typed */
    bool raw;
};
int jt_job_id_parse(const char *typed, struct jt_job_id *id, struct jt_error *err);

/* From runs ordered by start, the document of the latest job of that id, or of the latest that had started by `at`
 * unless that is unknown. Those in runs->unstarted count too. NULL with ENOENT if there is none, and EINVAL if
 * several clusters or users have one. Otherwise it takes over the runs, and leaves `runs` empty. */
json_t *jt_job_choose(struct jt_runs *runs, const struct jt_job_id *id, int64_t at,
                      const struct jt_strings *sections, struct jt_lazy_lists *lazy, struct jt_error *err);

/* A list of jobs, which have no "nodes" and "runs". */
typedef struct jt_listed_jobs jt_listed_jobs;
struct jt_listed_jobs *jt_listed_jobs_new(const struct jt_list_column *columns, const struct jt_strings *sections);
void jt_listed_jobs_free(void *list);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(jt_listed_jobs, jt_listed_jobs_free)
/* Takes over one job's runs, ordered by start, and leaves `runs` empty. If it is empty already, no job is
 * added. */
void jt_listed_jobs_add(struct jt_listed_jobs *list, struct jt_runs *runs);
/* The runs of each job so far, which may still be changed. */
struct jt_runs *jt_listed_jobs_runs(struct jt_listed_jobs *list, size_t *count);
/* Takes over the list, and returns its array. */
json_t *jt_listed_jobs_end(struct jt_listed_jobs *list, struct jt_lazy_lists *lazy);

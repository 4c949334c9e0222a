/* job_document.h: a job's runs as the JSON document of docs/users/figures.md. Every other form renders that
 * document. `sections` are the [finding ID] sections of the settings, which give the findings their links. */
#pragma once

#include "model/run/run.h"

/* At least one run, ordered by start. With detail, the document has "nodes" and "runs". */
json_t *jt_job_document(const struct jt_run *const *runs, size_t count, bool detail,
                        const struct jt_strings *sections);
/* For showing a finding as its run stores it: gives it the site's link, and drops any that was stored. */
void jt_finding_set_link(json_t *finding, const struct jt_strings *sections);

struct jt_job_id {
    const char *text; /* without "raw:"; points into what was typed */
    bool raw;
};
int jt_job_id_parse(const char *typed, struct jt_job_id *id, struct jt_error *err);

/* From runs ordered by start, the document of the latest job of that id, or of the latest that had started by `at`
 * unless that is unknown. NULL with ENOENT if there is none, and EINVAL if several clusters or users have one. */
json_t *jt_job_choose(const struct jt_runs *runs, const struct jt_job_id *id, int64_t at,
                      const struct jt_strings *sections, struct jt_error *err);

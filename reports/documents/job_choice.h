/* job_choice.h: which runs a person means by a job id. */
#pragma once

#include "model/run/run.h"

struct jt_job_id {
    const char *text; /* without "raw:"; points into what was typed */
    bool raw;
};
int jt_job_id_parse(const char *typed, struct jt_job_id *id, struct jt_error *err);

/* From runs ordered by start, the document of the latest job of that id, or of the latest that had started by `at`
 * unless that is unknown. NULL with ENOENT if there is none, and EINVAL if several clusters or users have one. */
json_t *jt_job_choose(const struct jt_runs *runs, const struct jt_job_id *id, int64_t at, struct jt_error *err);

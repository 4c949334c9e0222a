/* own_jobs.h: the files of `jobtally run` as a source of jobs, which needs no database. Wherever rates are NULL,
 * the built-in ones hold. */
#pragma once

#include "model/charge/rates.h"
#include "reports/questions/question.h"

bool jt_own_jobs_exist(const struct jt_settings *settings);
/* As jt_ask, for the questions job, jobs and compare. The viewer sees all that the files hold. */
json_t *jt_own_jobs_ask(const struct jt_question *question, struct jt_query query, const struct jt_rate_book *rates,
                        struct jt_error *err);
struct jt_samples jt_own_samples(const struct jt_settings *settings);

/* The document of the one run in these records, or NULL if there is none. */
json_t *jt_own_job_in(const struct jt_buffer *records, const struct jt_settings *settings,
                      const struct jt_rate_book *rates);

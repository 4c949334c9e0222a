/* own_runs.h: the database's side of `jobtally run`; see own_file.h for the files. */
#pragma once

#include "cli/own_file.h"
#include "lib/db/connection.h"

/* Moves what is in the spool into the database, and derives its runs. */
int jt_own_runs_store(struct jt_db *db, const struct jt_settings *settings, struct jt_error *err);
/* jt_own_job for the job question's parameters, at the database's rates, or the built-in ones if db is NULL. */
json_t *jt_own_runs_job(struct jt_db *db, const struct jt_settings *settings, const json_t *parameters,
                        struct jt_buffer *records, struct jt_error *err);

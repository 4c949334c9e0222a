/* own_runs.h: the database's side of `jobtally run`; see own_file.h for the files. */
#pragma once

#include "cli/own_file.h"
#include "lib/db/connection.h"
#include "model/charge/rates.h"

/* Moves what is in the spool into the database, and derives its runs. */
int jt_own_runs_store(struct jt_db *db, const struct jt_settings *settings, struct jt_error *err);
/* Adds the site's rates to the book, or warns that it cannot. db may be NULL. */
void jt_own_runs_rates(struct jt_db *db, struct jt_rate_book *rates);

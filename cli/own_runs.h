/* own_runs.h: reading and storing the files that `jobtally run` has left; see own_file.h for where they are. */
#pragma once

#include "lib/db/connection.h"
#include "lib/program/settings.h"
#include "model/run/derive.h"

/* Derives runs from records, as ingest would, with the database's rates; or the built-in ones if db is NULL. */
void jt_own_runs_derive(struct jt_runs *runs, const struct jt_buffer *records, const struct jt_settings *settings,
                        struct jt_db *db);
/* Appends the records of all files of an id, which must pass jt_text_is_name. */
void jt_own_runs_read(const struct jt_settings *settings, const char *id, struct jt_buffer *records);
/* Moves what is in the spool into the database, and settles it. */
int jt_own_runs_store(struct jt_db *db, const struct jt_settings *settings, struct jt_error *err);

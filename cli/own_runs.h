/* own_runs.h: the files of `jobtally run`, which need no database.
 *
 *   HOME/runs/ID/HOST-TOKEN.jtr   one for each wrapper, written as it goes, and kept
 *   HOME/spool/                   a copy of each finished one, until a database has it
 */
#pragma once

#include "common/db/connection.h"
#include "common/model/derive.h"
#include "common/settings.h"

struct jt_own_run {
    const char *home;
    char *id, *folder;
    char *path;               /* of its file; NULL once that has failed */
    struct jt_buffer records; /* all so far */
};

/* Takes id, or the next free number for NULL. If it fails, the run still has an id and works, unkept. */
int jt_own_run_open(struct jt_own_run *run, const struct jt_settings *settings, const char *id, uint64_t token,
                    struct jt_error *err);
int jt_own_run_add(struct jt_own_run *run, const struct jt_buffer *records, struct jt_error *err);
int jt_own_run_spool(const struct jt_own_run *run, struct jt_error *err);
void jt_own_run_close(struct jt_own_run *run);

/* Derives runs from records, as ingest would, with the database's rates; or the built-in ones if db is NULL. */
void jt_own_runs_derive(struct jt_runs *runs, const struct jt_buffer *records, const struct jt_settings *settings,
                        struct jt_db *db);
/* Appends the records of all files of an id, which must pass jt_text_is_name. */
void jt_own_runs_read(const struct jt_settings *settings, const char *id, struct jt_buffer *records);
/* Moves what is in the spool into the database, and settles it. */
int jt_own_runs_store(struct jt_db *db, const struct jt_settings *settings, struct jt_error *err);

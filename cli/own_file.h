/* own_file.h: the files in which `jobtally run` keeps its records. No database is needed; own_runs.h stores them.
 *
 *   HOME/runs/ID/HOST-TOKEN.jtr          written as the command runs, and kept
 *   HOME/runs/ID/HOST-TOKEN.recent.jtr   what is not yet in that file; replaced every few seconds, and then removed
 *   HOME/spool/HOST-TOKEN.open           holds the id, and is locked for as long as the wrapper lives
 *   HOME/spool/....jtr                   a copy of each finished file, until a database has it
 */
#pragma once

#include <jansson.h>

#include "lib/base/buffer.h"
#include "lib/program/settings.h"
#include "model/charge/rates.h"

struct jt_own_file;

/* Takes id, or the next free number for NULL. Never fails: where a file cannot be written, these calls log a
 * warning and keep the records in memory only. */
struct jt_own_file *jt_own_file_open(const struct jt_settings *settings, const char *id, uint64_t token);
void jt_own_file_add(struct jt_own_file *file, const struct jt_buffer *records);
/* Shows readers these records too, until the next call. */
void jt_own_file_preview(struct jt_own_file *file, const struct jt_buffer *records);
/* Copies the finished run to the spool, and returns whether it is there. */
bool jt_own_file_spool(struct jt_own_file *file);
bool jt_own_file_is_kept(const struct jt_own_file *file);
const char *jt_own_file_id(const struct jt_own_file *file);
const struct jt_buffer *jt_own_file_records(const struct jt_own_file *file);
void jt_own_file_close(struct jt_own_file *file);

/* Ends, at their last sample, the runs whose wrapper was killed, and spools them. host may be NULL for all. */
void jt_own_files_rescue(const struct jt_settings *settings, const char *host);
/* Opens HOME/runs/ID, or HOME/runs for "". Returns -1 if there is none. */
int jt_own_directory(const struct jt_settings *settings, const char *id);

/* The arguments of `jobtally job`, as they were typed. All but the id may be NULL. */
struct jt_own_job_key {
    const char *id, *cluster, *user, *at;
};

/* The document of a job from its files, whose records are appended to `records`. rates may be NULL for the built-in
 * ones. NULL with ENOENT if there is no such job. */
json_t *jt_own_job(const struct jt_settings *settings, const struct jt_rate_book *rates,
                   const struct jt_own_job_key *key, struct jt_buffer *records, struct jt_error *err);
/* The document of this file's run alone, or NULL if it has no records. */
json_t *jt_own_file_job(const struct jt_own_file *file, const struct jt_rate_book *rates);

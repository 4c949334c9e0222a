/* own_file.h: the files in which `jobtally run` keeps its records. own_jobs.h answers questions from them,
 * and own_runs.h stores them in a database.
 *
 *   HOME/runs/ID/HOST-TOKEN.jtr          written as the command runs, and kept
 *   HOME/runs/ID/HOST-TOKEN.recent.jtr   what is not yet in that file; replaced every few seconds, and then removed
 *   HOME/spool/HOST-TOKEN.open           holds the id, and is locked for as long as the wrapper lives
 *   HOME/spool/....jtr                   a copy of each finished file, until a database has it
 */
#pragma once

#include "lib/base/buffer.h"
#include "lib/program/settings.h"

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

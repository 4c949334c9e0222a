/* own_file.h: the file in which one `jobtally run` keeps its records.
 *
 *   HOME/runs/ID/HOST-TOKEN.jtr   written as the command runs, and kept
 *   HOME/spool/HOST-TOKEN.open    holds the id, and is locked for as long as the wrapper lives
 *   HOME/spool/....jtr            a copy of each finished file, until a database has it
 */
#pragma once

#include "lib/base/buffer.h"
#include "lib/program/settings.h"

struct jt_own_file {
    const char *home;
    char *id;
    char *path;   /* NULL once writing has failed */
    char *marker; /* NULL if the home cannot be used */
    int marker_fd;
    struct jt_buffer records; /* all so far */
};

/* Takes id, or the next free number for NULL. If it fails, the file still has an id and works, unkept. */
int jt_own_file_open(struct jt_own_file *file, const struct jt_settings *settings, const char *id, uint64_t token,
                     struct jt_error *err);
int jt_own_file_add(struct jt_own_file *file, const struct jt_buffer *records, struct jt_error *err);
int jt_own_file_spool(struct jt_own_file *file, struct jt_error *err);
void jt_own_file_close(struct jt_own_file *file);

/* Ends, at their last sample, the runs of this host whose wrapper was killed, and spools them. */
void jt_own_files_rescue(const struct jt_settings *settings);

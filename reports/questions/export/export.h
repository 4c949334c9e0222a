/* export.h: runs in other programs' formats, and everything as JSON Lines. Each streams from one snapshot of the
 * database, in memory that does not grow with the number of runs. */
#pragma once

#include "reports/questions/question.h"

struct jt_sink {
    /* Gets one or more whole lines. A failure ends the export. */
    int (*write)(void *context, const char *bytes, size_t size, struct jt_error *err);
    void *context;
};

struct jt_exporting;
struct jt_export_format {
    const char *name;
    int (*write)(struct jt_exporting *exporting, struct jt_error *err);
};

/* "jsonl", "xdmod" or "js1". NULL, with EINVAL, for any other. */
const struct jt_export_format *jt_export_format(const char *name, struct jt_error *err);
/* parameters are those of jt_filter_options. If one is at fault it fails with EINVAL, before anything is written.
 * Returns how many of the chosen runs the format has no way to name, or -1. */
int64_t jt_export(const struct jt_export_format *format, struct jt_db *db, const struct jt_viewer *viewer,
                  const json_t *parameters, const struct jt_sink *sink, struct jt_error *err);
/* The records of spool files as JSON Lines, with no database. A self run is that of its file's owner. */
int jt_export_spool_files(const struct jt_strings *paths, const struct jt_sink *sink, struct jt_error *err);

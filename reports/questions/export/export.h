/* export.h: runs in other programs' formats, and everything as JSON Lines. Each streams from one snapshot of the
 * database, in memory that does not grow with the number of runs. */
#pragma once

#include "model/run/run.h"
#include "reports/questions/question.h"

struct jt_sink {
    /* Gets one or more whole lines. A failure ends the export. */
    int (*write)(void *context, const char *bytes, size_t size, struct jt_error *err);
    void *context;
};

enum { JT_EXPORT_FORMATS = JT_AS_JSONL | JT_AS_XDMOD | JT_AS_JS1 };

/* parameters are those of jt_filter_options. If one is at fault it fails with EINVAL, before anything is written.
 * Returns how many of the chosen runs the format has no way to name, or -1. */
int64_t jt_export(enum jt_format format, struct jt_db *db, const struct jt_viewer *viewer, const json_t *parameters,
                  const struct jt_sink *sink, struct jt_error *err);
/* The records of spool files as JSON Lines, with no database. A self run is that of its file's owner. */
int jt_export_spool_files(const struct jt_strings *paths, const struct jt_sink *sink, struct jt_error *err);

/* The rest is for the writers of the formats, which have a file each. */

struct jt_exporting {
    struct jt_db *db; /* in a transaction */
    const struct jt_sink *sink;
    const char *timezone;
    struct jt_params choice; /* of export_chosen.sql */
    bool whole;              /* the viewer sees everything, and no filter is set */
    int64_t lines, left_out;
};

/* The rows of a query that may read the table `chosen`: the runs that viewer and filters allow. */
struct jt_result *jt_exporting_cursor(struct jt_exporting *exporting, const char *sql);
/* Ends the line, sends it and frees it. */
int jt_exporting_send(struct jt_exporting *exporting, struct jt_buffer *line, struct jt_error *err);
/* Appends text, which may be NULL, and a "|". Neither a line break nor a "|" in it can start another field. */
void jt_exporting_field(struct jt_buffer *line, const char *text);

int jt_write_jsonl(struct jt_exporting *exporting, struct jt_error *err);
/* These write the line of one run. */
typedef int jt_run_exporter(struct jt_exporting *exporting, const struct jt_run *run, struct jt_error *err);
jt_run_exporter jt_write_xdmod, jt_write_js1;

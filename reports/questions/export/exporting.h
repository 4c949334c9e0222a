/* exporting.h: what a format's writer is given. A format is one file, and one row in export.c. */
#pragma once

#include "lib/db/connection.h"
#include "model/run/run.h"

struct jt_exporting;
struct jt_sink;

typedef int jt_run_exporter(struct jt_exporting *exporting, const struct jt_run *run, struct jt_error *err);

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
/* Visits the chosen runs that a scheduler ran and that have ended, the earliest end first. */
int jt_exporting_runs(struct jt_exporting *exporting, bool with_nodes, jt_run_exporter *write,
                      struct jt_error *err);
/* Ends the line, sends it and frees it. */
int jt_exporting_send(struct jt_exporting *exporting, struct jt_buffer *line, struct jt_error *err);
/* Appends text, which may be NULL, and a "|". Neither a line break nor a "|" in it can start another field. */
void jt_exporting_field(struct jt_buffer *line, const char *text);

int jt_write_jsonl(struct jt_exporting *exporting, struct jt_error *err);
int jt_write_xdmod(struct jt_exporting *exporting, struct jt_error *err);
int jt_write_js1(struct jt_exporting *exporting, struct jt_error *err);

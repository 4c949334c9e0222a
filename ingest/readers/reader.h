/* reader.h: a format of scheduler records is one reader, and one row in import.c. A reader only turns text into
 * statements; it never sees the database. */
#pragma once

#include <glib.h>

#include "ingest/readers/input.h"
#include "model/run/sched_record.h"

struct jt_import;

/* What a reader is given. */
struct jt_reading {
    struct jt_input *input;
    GTimeZone *zone;     /* of times that name none */
    const char *columns; /* from --columns, or NULL */
    struct jt_import *import;
    /* The reader may set these, and keeps them alive. */
    const char *prelude; /* the lines that must stand before a record for it to be read alone */
    const char *unkept;  /* the text of the record at hand, whose hash is kept where there is no evidence */
    bool unreplayable;   /* no prelude will do any longer */
};

/* The first three calls below return -1 only if storing has failed; the reader must then return -1 at once. `line`
 * is where the record starts. `evidence` is what to keep if it is set aside: its text, or "" where that could hold
 * a job's script or environment. */

/* A run, open or finished. Where it has no cluster it gets --cluster, else the reader's default. It is checked, and
 * set aside if it fails. Leaves the statement blank in any case. */
int jt_reading_run(struct jt_reading *reading, struct jt_sched_record *statement, int64_t line,
                   const char *evidence, struct jt_error *err);
/* A whole record that cannot be used, and can be replayed. The problem's text names the cause, its hint the cure.
 */
int jt_reading_refuse(struct jt_reading *reading, int64_t line, const char *evidence,
                      const struct jt_error *problem, struct jt_error *err);
/* The same for text that must never be read alone: it is cut short, or may be part of some job's name. */
int jt_reading_set_aside(struct jt_reading *reading, int64_t line, const char *evidence,
                         const struct jt_error *problem, struct jt_error *err);
/* A job that never held resources. */
void jt_reading_never_ran(struct jt_reading *reading);

struct jt_reader {
    const char *name;                                     /* such as "sacct text" */
    const char *default_cluster;                          /* the scheduler's kind: "slurm", "pbs" or "swf" */
    bool (*recognises)(const struct jt_reading *reading); /* from jt_input_head, and columns */
    /* Fails, with file, line, cause and cure, where the file as a whole cannot be used. */
    int (*read)(struct jt_reading *reading, struct jt_error *err);
};

const struct jt_reader *jt_reader_named(const char *name); /* or NULL. Names are stored, so they never change */

extern const struct jt_reader jt_sacct_text_reader, jt_sacct_json_reader, jt_jobcomp_text_reader,
    jt_jobcomp_json_reader, jt_pbs_log_reader, jt_qstat_reader, jt_swf_reader;

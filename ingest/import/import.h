/* import.h: files of scheduler records into the database. Importing anything twice changes nothing. */
#pragma once

#include <glib.h>
#include <stdint.h>

#include "ingest/import/loader.h"
#include "ingest/readers/input.h"
#include "lib/db/connection.h"
#include "model/run/sched_record.h"

struct jt_import_counts {
    int64_t finished, open, never_ran, set_aside; /* of the records read */
    int64_t events;                               /* records that only change a run: see changes.h */
    int64_t new_runs, updated;                    /* of the finished and open ones */
    int64_t exports, node_records, new_history;   /* files of `jobtally export`, and what they held besides */
    int64_t next_line;                            /* where the last file ended */
};

/* Counts a checked statement as finished, open or an event. */
void jt_import_count(struct jt_import_counts *counts, const struct jt_sched_record *statement);

/* An export names owners and writes history, so one that turns up in a log or a topic must not be taken. */
enum jt_restores { JT_RESTORE_NOTHING, JT_RESTORE_FACTS, JT_RESTORE_ALL };

struct jt_import_options {
    struct jt_db *db;         /* NULL stores nothing */
    struct jt_loader *loader; /* if set, the runs go to it, and it counts the new and updated ones */
    GTimeZone *zone;
    const char *cluster, *columns;  /* may be NULL */
    const struct jt_reader *reader; /* NULL to tell the format from the content */
    void (*on_progress)(double share, const struct jt_import_counts *counts); /* may be NULL */
    /* If set, it is shown each checked run, with the line that it starts on. An error ends the file. */
    int (*on_run)(void *context, const struct jt_sched_record *run, int64_t line, struct jt_error *err);
    struct jt_error *last_problem; /* if set, it gets the reason for what is set aside, and the log does not */
    void *context;
    enum jt_restores restores;
};

/* Adds to counts, and logs what it sets aside. What came before a failure stays stored. Settle afterwards. */
int jt_import_file(const char *path, const struct jt_import_options *options, struct jt_import_counts *counts,
                   struct jt_error *err);
/* The same for an open input, which it closes. NULL stands for an error that is already in err. */
int jt_import_input(struct jt_input *input, const struct jt_import_options *options,
                    struct jt_import_counts *counts, struct jt_error *err);

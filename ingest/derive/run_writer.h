/* run_writer.h: runs into the tables run, run_nodes and run_day, many at a time. */
#pragma once

#include <glib.h>

#include "lib/db/connection.h"
#include "model/run/run.h"

struct jt_run_writer;

struct jt_run_writer *jt_run_writer_open(struct jt_db *db, struct jt_error *err); /* keeps no hold on db */
void jt_run_writer_close(struct jt_run_writer *writer);                           /* accepts NULL */

/* Gathers the run's rows. With `post`, its whole charge goes into the ledger too, which is right only for a job key
 * that has no entries yet. */
void jt_run_writer_add(struct jt_run_writer *writer, const struct jt_run *run, GTimeZone *zone, bool post);
/* Within a transaction. Both leave the writer empty. */
int jt_run_writer_send(struct jt_run_writer *writer, struct jt_db *db, struct jt_error *err);
void jt_run_writer_discard(struct jt_run_writer *writer);

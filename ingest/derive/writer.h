/* writer.h: writes runs into the derived tables and the ledger. Import, live sources, deriving again and an upgrade
 * all write through this. For one thread at a time. */
#pragma once

#include "ingest/store/job_keys.h"
#include "model/run/run.h"

typedef struct jt_writer jt_writer;

struct jt_writer *jt_writer_new(void);
void jt_writer_free(struct jt_writer *writer); /* accepts NULL */
G_DEFINE_AUTOPTR_CLEANUP_FUNC(jt_writer, jt_writer_free)

/* Within a transaction, during which nobody else may write these keys or change the site's zone. Begins a batch,
 * and removes the rows of the keys in `old`. */
int jt_writer_begin(struct jt_writer *writer, const struct jt_key_params *old, struct jt_db *db,
                    struct jt_error *err);
/* Buffers the rows that follow from all runs of one key. */
void jt_writer_add(struct jt_writer *writer, const struct jt_runs *runs);
/* Buffers the ledger entries for those runs. `place` is the key's place in `old`, or -1 if it was never derived. */
void jt_writer_post(struct jt_writer *writer, const struct jt_runs *runs, ssize_t place);
int jt_writer_send(struct jt_writer *writer, struct jt_db *db, struct jt_error *err);

/* stored_runs.h: reads the stored runs of a list of job keys, one key at a time. */
#pragma once

#include "ingest/store/job_keys.h"
#include "model/run/run.h"

typedef struct jt_stored_runs jt_stored_runs;

/* Within a transaction. The runs are read as they are now, even if the transaction goes on to delete them. */
struct jt_stored_runs *jt_stored_runs_open(const struct jt_key_params *keys, struct jt_db *db);
void jt_stored_runs_free(struct jt_stored_runs *reader); /* accepts NULL */
G_DEFINE_AUTOPTR_CLEANUP_FUNC(jt_stored_runs, jt_stored_runs_free)

/* Sets `runs`, which is { 0 }, to those of the next key, with their nodes. There are none if one is damaged. */
int jt_stored_runs_next(struct jt_stored_runs *reader, struct jt_runs *runs, struct jt_error *err);

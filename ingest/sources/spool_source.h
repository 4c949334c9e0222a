/* spool_source.h: one step of the spool source, for the jobtally command to store its own runs with. */
#pragma once

#include "ingest/sources/source.h"
#include "lib/base/log.h"

/* Stores one batch of the directory's files, then removes them. As jt_source's step. */
int jt_spool_take(const char *path, struct jt_db *db, struct jt_complaint *complaint, struct jt_progress *progress,
                  struct jt_error *err);

/* service.h: `jobtally serve`: the API under /api/v1, and the pages. */
#pragma once

#include "lib/db/connection.h"
#include "lib/program/settings.h"

/* Gives the document of `jobtally audit`, or NULL. It is handed in, since reports know nothing of ingest. */
typedef json_t *jt_audit_maker(struct jt_db *db, struct jt_error *err);

/* Runs until stop_fd is readable. */
int jt_serve(const struct jt_settings *settings, jt_audit_maker *audit, int stop_fd, struct jt_error *err);

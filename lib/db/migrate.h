/* migrate.h: creates a database's schema, upgrades it to this release's version, and checks that version. */
#pragma once

#include "lib/db/connection.h"

/* Applies whatever is missing of the baseline and the migrations, in one transaction and under a lock. Returns 1 if
 * anything was missing, 0 if not, or -1. */
int jt_schema_migrate(struct jt_db *db, struct jt_error *err);
/* Fails with ESTALE if the schema is missing or needs an upgrade, and with ENOTSUP if it is newer than this release
 * or older than the baseline. If it is upgraded later, the database refuses to store this connection's facts and
 * runs. */
int jt_schema_check(struct jt_db *db, struct jt_error *err);
/* Fails with EACCES unless the connection's role owns the schema. `action` ends the message "only the owner of the
 * schema may ...". */
int jt_schema_check_owner(struct jt_db *db, const char *action, struct jt_error *err);
/* Tells the database which version this connection writes. jt_schema_check and jt_schema_migrate do so too. */
int jt_schema_declare(struct jt_db *db, struct jt_error *err);

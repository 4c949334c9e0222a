/* migrate.h: bringing a database's schema to this release's. */
#pragma once

#include "lib/db/connection.h"

/* Applies the missing migrations in one transaction, under a lock. Returns how many there were. */
int jt_schema_migrate(struct jt_db *db, struct jt_error *err);
/* Fails with ESTALE if the schema is missing or older, and with ENOTSUP if it is newer. Should it become newer
 * later, the database refuses this connection's facts and settling. */
int jt_schema_check(struct jt_db *db, struct jt_error *err);
/* Fails with EACCES unless the connection's role owns the schema, as it must to do this. */
int jt_schema_check_owner(struct jt_db *db, const char *deed, struct jt_error *err);

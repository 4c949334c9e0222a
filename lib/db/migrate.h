/* migrate.h: creates a database's schema, upgrades it to this release's version, and checks that version. */
#pragma once

#include "lib/db/connection.h"
#include "lib/program/settings.h"

/* An upgrade changes the tables of facts, and moves the old derived tables to the schema jobtally_old. The mover
 * then fills the new ones from those. A program that sets no mover cannot upgrade. */
typedef int jt_run_mover(struct jt_db *db, const struct jt_settings *settings, struct jt_error *err);
void jt_schema_move_runs_with(jt_run_mover *mover);

/* Creates the schema, upgrades it, or finishes an upgrade that was stopped. Others who call this wait. Returns 1 if
 * there was anything to do, 0 if not, or -1. */
int jt_schema_migrate(struct jt_db *db, const struct jt_settings *settings, struct jt_error *err);
/* Fails with ESTALE if the schema is missing or needs an upgrade, and with ENOTSUP if it is newer than this release
 * or older than the first release. If it is upgraded later, the database refuses to store this connection's facts
 * and runs. */
int jt_schema_check(struct jt_db *db, struct jt_error *err);
/* Fails with EACCES unless the connection's role owns the schema. `action` ends the message "only the owner of the
 * schema may ...". */
int jt_schema_check_owner(struct jt_db *db, const char *action, struct jt_error *err);
/* Tells the database which version this connection writes. jt_schema_check and jt_schema_migrate do so too. */
int jt_schema_declare(struct jt_db *db, struct jt_error *err);

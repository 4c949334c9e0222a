/* open.h: connects to the database that the settings name, or else to the private one. That is a PostgreSQL server
 * which jobtally keeps beneath a user's home, on a Unix socket only.
 *
 *   HOME/postgres/lock, log, host     the user's
 *   HOME/postgres/server/             the server account's: data/ and the socket
 */
#pragma once

#include "lib/db/connection.h"
#include "lib/program/settings.h"

enum jt_private_need {
    JT_PRIVATE_RUNNING,  /* neither starts nor creates it */
    JT_PRIVATE_EXISTING, /* starts it if it was created before */
    JT_PRIVATE_CREATE,
};

/* Accepts any schema. need applies to the private database; see jt_private_connect for errnum. */
struct jt_db *jt_db_reach(const struct jt_settings *settings, enum jt_private_need need, struct jt_error *err);
/* Upgrades the private database's schema, and refuses any other that is not this release's. */
struct jt_db *jt_db_open(const struct jt_settings *settings, enum jt_private_need need, struct jt_error *err);

/* Checks that the settings name a database, without connecting. */
int jt_db_check_setting(const struct jt_settings *settings, struct jt_error *err);
/* Connects, checks the schema, and disconnects. */
int jt_db_try(const struct jt_settings *settings, struct jt_error *err);

/* Safe in any number of processes at once. NULL on failure, with errnum ENOENT if there is no such database
 * and none can be made here, and ESRCH if it is stopped and need is JT_PRIVATE_RUNNING. */
struct jt_db *jt_private_connect(const char *home, enum jt_private_need need, struct jt_error *err);
/* Returns 1 if it was running, and 0 if not. */
int jt_private_stop(const char *home, struct jt_error *err);
/* What to give psql. The caller frees it. */
char *jt_private_uri(const char *home);

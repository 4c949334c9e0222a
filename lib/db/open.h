/* open.h: connects to the database that the settings name, or else to the private one, and checks its schema. */
#pragma once

#include "lib/db/private.h"
#include "lib/program/settings.h"

/* Accepts any schema. need applies to the private database; see jt_private_connect for errnum. */
struct jt_db *jt_db_reach(const struct jt_settings *settings, enum jt_private_need need, struct jt_error *err);
/* Upgrades the private database's schema, and refuses any other that is not this release's. */
struct jt_db *jt_db_open(const struct jt_settings *settings, enum jt_private_need need, struct jt_error *err);

/* Checks that the settings name a database, without connecting. */
int jt_db_check_setting(const struct jt_settings *settings, struct jt_error *err);
/* Connects, checks the schema, and disconnects. */
int jt_db_try(const struct jt_settings *settings, struct jt_error *err);

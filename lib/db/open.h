/* open.h: from the settings to a connection with the right schema, to the configured database or the private one.
 */
#pragma once

#include "lib/db/private.h"
#include "lib/program/settings.h"

/* Whatever schema it has. need applies to the private database; see jt_private_connect for errnum. */
struct jt_db *jt_db_reach(const struct jt_settings *settings, enum jt_private_need need, struct jt_error *err);
/* Upgrades the private database's schema, and refuses any other that is not this release's. */
struct jt_db *jt_db_open(const struct jt_settings *settings, enum jt_private_need need, struct jt_error *err);

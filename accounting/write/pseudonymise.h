/* pseudonymise.h: taking a departed user's name out of what is stored. It needs the schema's owner. */
#pragma once

#include "lib/db/connection.h"
#include "lib/program/settings.h"

struct jt_departure {
    const char *name;
    const char *uid; /* in digits, or NULL */
    bool commits;    /* or else it only finds out what would change */
};

/* All or nothing. Gives { "pseudonym", "runs", "ledger_entries", "other_entries", "tokens", "statements", "events",
 * "set_aside", "left": [ { "kind", "name" } ] }, or NULL. */
json_t *jt_pseudonymise(struct jt_db *db, const struct jt_settings *settings, const struct jt_departure *user,
                        struct jt_error *err);

/* replay.h: another try at what was set aside, as after an upgrade. It passes every check that it met at first. */
#pragma once

#include "lib/db/connection.h"

struct jt_replay_terms {
    const char *trusted;                 /* an owner of spool files who speaks for the cluster; may be NULL */
    bool named;                          /* the admin has picked this row, and so vouches for a line of an export */
    bool discards;                       /* what still cannot be used is removed */
    const char *encoding;                /* of records that have stray bytes; NULL for UTF-8 */
    const char *delimiter, *time_format; /* NULL for those that the record was first read with */
    bool forces;                         /* a record is stored even if it conflicts with a stored one */
};

/* Tries a row of set_aside.h, in one transaction. Sets its "reason" anew, and its "outcome": stored, partly_stored
 * (the rest has new ids), refused, not_replayable or discarded. Derive the runs afterwards. */
int jt_replay(struct jt_db *db, json_t *row, const struct jt_replay_terms *terms, struct jt_error *err);

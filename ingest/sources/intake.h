/* intake.h: notes in the database until when all that the nodes sent is stored. Reports call a node silent only by
 * that clock, so that a stopped ingest or a backlog is not blamed on the nodes. */
#pragma once

#include "ingest/sources/source.h"

struct jt_intake {
    bool reads_nodes;
    int64_t retry_ms; /* how long collectors may wait after an outage before they send again */
    /* By the monotonic clock. */
    int64_t noted_at, turn_at, reachable_since, behind_since;
};

struct jt_intake jt_intake_for(const struct jt_settings *settings, bool once);
/* Call it after each turn in which every source took its step. */
int jt_intake_note(struct jt_intake *intake, const struct jt_progress *progress, struct jt_db *db,
                   struct jt_error *err);

/* lane.h: stores one batch of statements, all of one lane of job keys (see deriver.h), in one transaction. A key
 * that the database has never heard of is stored and settled in one go, with nothing read back. The others are
 * stored and marked, as from any source. */
#pragma once

#include "ingest/derive/deriver.h"
#include "ingest/store/batch.h"

struct jt_lane;

/* One thread at a time may use it. */
struct jt_lane *jt_lane_new(unsigned number, const struct jt_settings *settings);
void jt_lane_free(struct jt_lane *lane);

/* Empties statements, and adds to stored's counts. Unless `last`, it may hold some keys that have only open runs
 * back for a later call, since their ends are likely to follow. */
int jt_lane_store(struct jt_lane *lane, struct jt_db *db, struct jt_sched_records *statements, bool last,
                  struct jt_stored *stored, struct jt_error *err);

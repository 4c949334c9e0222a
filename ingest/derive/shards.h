/* shards.h: job keys are divided into shards. A key may be derived by whoever holds its shard alone, or by whoever
 * shares all shards and has taken the key from the queue. Each lock lasts until the transaction ends. */
#pragma once

#include "lib/db/connection.h"

enum { JT_SHARDS = 4 };
unsigned jt_shard_of(const char *raw_id);
int jt_derive_lock_shard(struct jt_db *db, unsigned shard, struct jt_error *err);
int jt_derive_share_shards(struct jt_db *db, struct jt_error *err);
/* Waits until nobody is deriving, and keeps it so. Call this before changing rates or the time zone, so that no run
 * is derived under the old ones after the change. */
int jt_derive_pause(struct jt_db *db, struct jt_error *err);

#include "ingest/derive/shards.h"

#include <glib.h>

unsigned jt_shard_of(const char *raw_id)
{
    return g_str_hash(raw_id) % JT_SHARDS;
}

/* Everyone locks shards in the same order, so that there is no deadlock. */
#define LOCK_SHARDS(function) "SELECT " function "(" JT_LOCK_SPACE ", n) FROM generate_series($1::int, $2::int) n"

static int lock_shards(struct jt_db *db, const char *sql, unsigned first, unsigned count, struct jt_error *err)
{
    int64_t lock = JT_LOCK_FIRST_SHARD + first;
    return jt_db_do(db, sql, JT_PARAMS(JT_NUMBER_PARAM(lock), JT_NUMBER_PARAM(lock + count - 1)), err);
}

int jt_derive_lock_shard(struct jt_db *db, unsigned shard, struct jt_error *err)
{
    return lock_shards(db, LOCK_SHARDS("pg_advisory_xact_lock"), shard, 1, err);
}

int jt_derive_share_shards(struct jt_db *db, struct jt_error *err)
{
    return lock_shards(db, LOCK_SHARDS("pg_advisory_xact_lock_shared"), 0, JT_SHARDS, err);
}

int jt_derive_pause(struct jt_db *db, struct jt_error *err)
{
    return lock_shards(db, LOCK_SHARDS("pg_advisory_xact_lock"), 0, JT_SHARDS, err);
}

#include "ingest/derive/chains.h"

#include "ingest/derive/shards.h"
#include "lib/base/cleanup.h"
#include "lib/base/memory.h"

extern const char jt_sql_take_chain_changes[], jt_sql_link_chains[], jt_sql_read_chain_links[];

#define LONGEST_WAIT "168 hours" /* from the end of one link to the start of the next */

static int64_t link_changed(struct jt_db *db, struct jt_error *err)
{
    /* Whoever holds a shard locks rows of the queue in several steps, and so could deadlock with this. */
    if (jt_derive_share_shards(db, err) < 0)
        return -1;
    /* One at a time, so that links which were worked out from fewer runs never replace later ones. */
    if (jt_db_script(db, "LOCK chain_link IN SHARE ROW EXCLUSIVE MODE; SET LOCAL work_mem = '64MB'", err) < 0)
        return -1;
    json_auto_t *scope = jt_db_row(db, jt_sql_take_chain_changes, JT_PARAMS(LONGEST_WAIT), err);
    if (!scope || json_is_null(scope))
        return scope ? 0 : -1;
    return jt_db_number(db, jt_sql_link_chains,
                        JT_PARAMS(jt_row_text(scope, "keys"), jt_row_text(scope, "users"),
                                  jt_row_text(scope, "since"), jt_row_text(scope, "until"), LONGEST_WAIT),
                        err);
}

int64_t jt_chains_link(struct jt_db *db, struct jt_error *err)
{
    const char *due = "SELECT FROM chain_change WHERE has_table_privilege('chain_link', 'DELETE') LIMIT 1";
    int64_t any = jt_db_count(db, due, JT_NO_PARAMS, err);
    if (any <= 0)
        return any;
    int64_t queued = jt_db_begin(db, err) < 0 ? -1 : link_changed(db, err);
    return jt_db_end(db, queued < 0 ? -1 : 0, err) < 0 ? -1 : queued;
}

/* A row of read_chain_links.sql. */
struct placed_link {
    struct jt_link_end link;
    int64_t place;
};

int jt_chains_read(struct jt_job_key *keys, size_t count, struct jt_db *db, struct jt_error *err)
{
    static const struct jt_field fields[] = {
        JT_FIELD(jt_link_end, started_at, TIME),
        JT_FIELD(jt_link_end, is_next, FLAG),
        JT_FIELD(placed_link, place, COUNT),
        { 0 },
    };
    jt_auto(jt_key_params) params = { 0 };
    g_autofree size_t *places = jt_alloc(count, sizeof *places);
    for (size_t k = 0; k < count; k++) {
        keys[k].link_count = 0;
        if (!keys[k].pending || !keys[k].stored_count)
            continue;
        places[params.count] = k;
        jt_key_params_add(&params, &keys[k]);
    }
    if (!params.count)
        return 0;
    g_autoptr(jt_result) result = jt_db_query(db, jt_sql_read_chain_links, JT_PARAMS(JT_KEY_VALUES(params)));
    const struct jt_piece *pieces = JT_PIECES(fields);
    struct placed_link row;
    while (jt_result_next(result, pieces, &row)) {
        struct jt_job_key *key = &keys[places[row.place]];
        *JT_PUSH(key->links, key->link_count) = row.link;
    }
    return jt_result_end(result, err);
}

#include "ingest/store/job_keys.h"

#include <errno.h>
#include <stdlib.h>

#include "lib/base/cleanup.h"
#include "lib/base/memory.h"
#include "lib/base/number.h"

extern const char jt_sql_read_facts[];

struct jt_job_key *jt_job_keys_add(struct jt_job_keys *keys, const char *cluster, const char *raw_id,
                                   const char *owner)
{
    struct jt_job_key *key = JT_PUSH(keys->items, keys->count);
    *key = (struct jt_job_key){ jt_strdup(cluster), jt_strdup(raw_id), jt_strdup(owner), .pending = true,
                                .can_wait_ms = JT_UNKNOWN };
    return key;
}

void jt_job_keys_free(struct jt_job_keys *keys)
{
    for (size_t k = 0; k < keys->count; k++) {
        struct jt_job_key *key = &keys->items[k];
        for (size_t i = 0; i < key->stored_count; i++)
            free(key->stored[i].said);
        free(key->stored);
        free(key->links);
        for (size_t i = 0; i < key->neighbour_count; i++)
            free(key->neighbours[i].said);
        free(key->neighbours);
        jt_sched_records_free(&key->records);
        free(key->cluster);
        free(key->raw_id);
        free(key->owner);
    }
    free(keys->items);
    *keys = (struct jt_job_keys){ 0 };
}

/* A row of read_facts.sql. */
struct fact {
    struct jt_stored_record record;
    int64_t place;
    bool own;
};

int jt_job_keys_read_with_neighbours(struct jt_job_keys *keys, const char *job_ids, struct jt_db *db,
                                     struct jt_error *err)
{
    static const struct jt_field fields[] = {
        JT_FIELD(jt_stored_record, digest, COUNT),
        JT_FIELD(jt_stored_record, said, TEXT),
        JT_FIELD(jt_stored_record, only_imported, FLAG),
        JT_FIELD(jt_stored_record, version, COUNT),
        JT_FIELD(fact, place, COUNT),
        JT_FIELD(fact, own, FLAG),
        { 0 },
    };
    jt_auto(jt_key_params) params = { 0 };
    for (size_t k = 0; k < keys->count; k++)
        jt_key_params_add(&params, &keys->items[k]);
    g_autoptr(jt_result) result = jt_db_query(db, jt_sql_read_facts, JT_PARAMS(JT_KEY_VALUES(params), job_ids));
    const struct jt_piece *pieces = JT_PIECES(fields);
    struct fact fact;
    while (jt_result_next(result, pieces, &fact)) {
        struct jt_job_key *key = &keys->items[fact.place];
        if (!fact.own)
            *JT_PUSH(key->neighbours, key->neighbour_count) = fact.record;
        else if (fact.record.said)
            *JT_PUSH(key->stored, key->stored_count) = fact.record;
        else
            key->observed = true;
    }
    return jt_result_end(result, err);
}

int jt_job_keys_read(struct jt_job_keys *keys, struct jt_db *db, struct jt_error *err)
{
    return jt_job_keys_read_with_neighbours(keys, NULL, db, err);
}

int jt_stored_record_parse(const struct jt_stored_record *row, struct jt_sched_records *records,
                           struct jt_error *err)
{
    json_auto_t *said = json_loads(row->said, 0, NULL);
    return jt_fields_from_json(jt_sched_record_fields, jt_sched_records_push(records), said, err);
}

void jt_key_params_add(struct jt_key_params *params, const struct jt_job_key *key)
{
    jt_array_add_text(&params->clusters, key->cluster);
    jt_array_add_text(&params->raw_ids, key->raw_id);
    jt_array_add_text(&params->owners, key->owner);
    params->count++;
}

void jt_key_params_free(struct jt_key_params *params)
{
    jt_buffer_free(&params->clusters);
    jt_buffer_free(&params->raw_ids);
    jt_buffer_free(&params->owners);
    params->count = 0;
}

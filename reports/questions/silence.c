#include "reports/questions/silence.h"

#include <inttypes.h>

#include "lib/base/memory.h"
#include "lib/base/number.h"
#include "lib/db/site.h"
#include "model/findings/settings.h"
#include "model/run/silent_nodes.h"

static char *key_of(const char *cluster, const char *raw_id, const char *owner, int64_t ordinal)
{
    return jt_format("%s %s %" PRId64 " %s", cluster, raw_id, ordinal, owner);
}

static json_t *running_jobs(const struct jt_query *q, int64_t since, const char *raw_ids, struct jt_error *err)
{
    return jt_site_running_jobs(q->db, (struct jt_running){ since, q->viewer->user, q->viewer->accounts, raw_ids },
                                err);
}

int jt_note_silence(const struct jt_query *q, struct jt_runs *lists, size_t count, struct jt_error *err)
{
    int64_t since = jt_now_ms() - JT_SILENT_AFTER;
    g_autoptr(GHashTable) running = g_hash_table_new_full(g_str_hash, g_str_equal, free, NULL);
    jt_auto(jt_buffer) raw_ids = { 0 };
    for (const struct jt_runs *runs = lists; runs < lists + count; runs++)
        for (size_t r = 0; r < runs->count; r++) {
            struct jt_run *run = &runs->items[r];
            if (jt_known(run->record.ended_at) || run->record.started_at >= since)
                continue;
            g_hash_table_insert(running, key_of(run->record.cluster, run->record.raw_id, run->owner, run->ordinal),
                                run);
            jt_array_add_text(&raw_ids, run->record.raw_id);
        }
    json_auto_t *rows = raw_ids.size ? running_jobs(q, since, raw_ids.data, err) : json_array();
    if (!rows)
        return -1;
    size_t i;
    json_t *row;
    json_array_foreach (rows, i, row) {
        g_autofree char *key = key_of(jt_row_text(row, "cluster"), jt_row_text(row, "raw_id"),
                                      jt_row_text(row, "owner"), jt_row_number(row, "ordinal"));
        struct jt_run *run = g_hash_table_lookup(running, key);
        if (run)
            jt_run_note_silence(run, row, since, jt_finding_is_on(&q->settings->findings, JT_SILENT_NODE));
    }
    return 0;
}

char *jt_silent_job_keys(const struct jt_query *q, struct jt_error *err)
{
    int64_t since = jt_now_ms() - JT_SILENT_AFTER;
    bool is_on = jt_finding_is_on(&q->settings->findings, JT_SILENT_NODE);
    json_auto_t *rows = is_on ? running_jobs(q, since, NULL, err) : json_array();
    if (!rows)
        return NULL;
    json_auto_t *keys = json_array();
    size_t i;
    json_t *row;
    json_array_foreach (rows, i, row) {
        json_auto_t *silent = jt_silent_hosts(row, since);
        json_object_del(row, "heard");
        if (json_object_size(silent))
            json_array_append(keys, row);
    }
    return json_dumps(keys, JSON_COMPACT);
}

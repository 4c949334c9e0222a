#include "model/run/silent_nodes.h"

#include <glib.h>
#include <string.h>

#include "lib/base/hostlist.h"
#include "lib/base/json.h"
#include "lib/base/memory.h"
#include "lib/base/number.h"
#include "model/findings/findings.h"
#include "record/chunk.h"
#include "record/event.h"

#define REFRESH_LONGEST JT_HOUR /* that stored samples wait for their run to be derived; see mark_observed.sql */
enum { NAMED_MAX = 8 };

/* It follows the clock, so it has no rule, and is never stored. */
const struct jt_finding jt_finding_silent_node = { .id = JT_SILENT_NODE, .headline = "a node sends no samples" };

static int by_name(const void *a, const void *b)
{
    return strverscmp(*(char *const *)a, *(char *const *)b);
}

/* The record borrows the result, which the caller frees. NULL if there is no record. */
static void *decode(const json_t *heard, const char *key, struct jt_record *record)
{
    const char *text = jt_text_at(heard, key);
    size_t size = 0;
    g_autofree unsigned char *bytes = text ? g_base64_decode(text, &size) : NULL;
    struct jt_error ignored;
    return bytes && jt_record_read(bytes, size, record, &ignored) == 0 ? g_steal_pointer(&bytes) : NULL;
}

/* A chunk is stored under the time of its first sample, which can be minutes before its last. */
static int64_t last_sample_in(const json_t *heard)
{
    struct jt_record record;
    struct jt_error ignored;
    struct jt_chunk_extent extent = { .last_at = JT_UNKNOWN };
    jt_auto(jt_series) samples = { 0 };
    g_autofree void *bytes = decode(heard, "chunk", &record);
    if (bytes)
        jt_chunk_read_extent(&record, &samples, &extent, &ignored);
    return jt_max(extent.last_at, jt_row_time(heard, "at"));
}

static bool tells_of_an_end(const json_t *heard)
{
    struct jt_record record;
    struct jt_event event;
    struct jt_error ignored;
    g_autofree void *bytes = decode(heard, "event", &record);
    if (!bytes || jt_event_read(&record, &event, &ignored) < 0)
        return false;
    bool ended = event.ended;
    jt_fields_free(jt_event_fields, &event);
    return ended;
}

/* An object that gives each host which the run has not left its last sample, or null. */
static json_t *hosts_at_work(const json_t *row)
{
    json_t *at_work = json_object();
    jt_auto(jt_strings) hosts = { 0 };
    struct jt_error checked_before;
    jt_hostlist_expand(jt_row_text(row, "hosts"), &hosts, &checked_before);
    JT_SORT(hosts.items, hosts.count, by_name);
    for (size_t h = 0; h < hosts.count; h++) {
        const json_t *heard = json_object_get(json_object_get(row, "heard"), hosts.items[h]);
        int64_t last = last_sample_in(heard);
        if (last < jt_row_time(row, "start")) /* that was an earlier run of the id */
            json_object_set_new(at_work, hosts.items[h], json_null());
        else if (!tells_of_an_end(heard))
            json_object_set_new(at_work, hosts.items[h], jt_json_time(last));
    }
    return at_work;
}

static int64_t newest_of(json_t *hosts)
{
    int64_t newest = JT_UNKNOWN;
    const char *host;
    json_t *last;
    json_object_foreach (hosts, host, last)
        newest = jt_max(newest, jt_value_time(last));
    return newest;
}

static json_t *silent_among(json_t *at_work, const json_t *row, int64_t since)
{
    int64_t now = since + JT_SILENT_AFTER;
    int64_t read_until = jt_or(jt_row_time(row, "read_until"), now); /* where no ingest runs, none is behind */
    int64_t before = jt_min(read_until, now) - JT_SILENT_AFTER;
    json_t *silent = json_object();
    const char *host;
    json_t *last;
    json_object_foreach (at_work, host, last)
        if (jt_or(jt_value_time(last), jt_row_time(row, "start")) < before)
            json_object_set(silent, host, last);
    return silent;
}

json_t *jt_silent_hosts(const json_t *row, int64_t since)
{
    json_auto_t *at_work = hosts_at_work(row);
    return silent_among(at_work, row, since);
}

/* nodes is an object, keyed by "CLUSTER HOST". */
static void add_node(json_t *nodes, const json_t *row, const char *host, int64_t last)
{
    const char *cluster = jt_row_text(row, "cluster");
    g_autofree char *key = jt_format("%s %s", cluster, host);
    if (!json_object_get(nodes, key))
        json_object_set_new(
            nodes, key, json_pack("{ss ss sn s[]}", "cluster", cluster, "host", host, "last_sample", "job_ids"));
    json_t *node = json_object_get(nodes, key);
    json_object_set_new(node, "last_sample", jt_json_time(jt_max(last, jt_row_time(node, "last_sample"))));
    json_array_append(json_object_get(node, "job_ids"), json_object_get(row, "job_id"));
}

json_t *jt_silent_nodes(const json_t *rows, int64_t since)
{
    json_auto_t *nodes = json_object();
    json_auto_t *sending = json_object(); /* a node that sends samples of any job is not listed */
    const char *key;
    json_t *row, *value;
    size_t i;
    json_array_foreach (rows, i, row) {
        if (*jt_row_text(row, "owner"))
            continue;
        json_auto_t *at_work = hosts_at_work(row);
        json_auto_t *silent = silent_among(at_work, row, since);
        json_object_foreach (at_work, key, value)
            if (json_object_get(silent, key))
                add_node(nodes, row, key, jt_value_time(value));
            else if (!json_is_null(value))
                add_node(sending, row, key, jt_value_time(value));
    }
    jt_auto(jt_strings) keys = { 0 };
    json_object_foreach (nodes, key, value)
        if (!json_object_get(sending, key))
            jt_strings_push(&keys, jt_strdup(key));
    JT_SORT(keys.items, keys.count, by_name);
    json_t *list = json_array();
    for (i = 0; i < keys.count; i++)
        json_array_append(list, json_object_get(nodes, keys.items[i]));
    return list;
}

bool jt_ingest_is_behind(const json_t *rows, int64_t since)
{
    return jt_or(jt_row_time(json_array_get(rows, 0), "read_until"), since) < since;
}

static json_t *finding_of(json_t *silent)
{
    json_t *hosts = json_array();
    jt_auto(jt_buffer) names = { 0 };
    const char *host;
    json_t *last;
    json_object_foreach (silent, host, last) {
        if (json_array_size(hosts) < NAMED_MAX)
            jt_buffer_printf(&names, "%s%s", names.size ? ", " : "", host);
        json_array_append_new(hosts, json_string(host));
    }
    if (json_array_size(hosts) > NAMED_MAX)
        jt_buffer_printf(&names, " and %zu more nodes", json_array_size(hosts) - NAMED_MAX);
    int64_t newest = newest_of(silent);
    struct jt_short_text time = jt_time_format(jt_max(newest, 0));
    g_autofree char *since =
        jt_known(newest) ? jt_format("%.10s %.5s UTC", time.text, time.text + 11) : jt_strdup("the run began");
    const char *advice =
        "Check that the job's output still grows, and tell your admins. A node may be down, or only "
        "its collector.";
    return json_pack("{ss ss so ss si s{so}}", "id", JT_SILENT_NODE, "severity", jt_severity_names[JT_WARNING],
                     "message", json_sprintf("No sample has come from %s since %s.", names.data, since), "advice",
                     advice, "at_stake_hours", 0, "evidence", "hosts", hosts);
}

void jt_run_note_silence(struct jt_run *run, const json_t *row, int64_t since, bool with_finding)
{
    json_auto_t *at_work = hosts_at_work(row);
    json_auto_t *silent = silent_among(at_work, row, since);
    int64_t dated = run->detail ? run->detail->pattern.sampled_until : JT_UNKNOWN;
    /* The samples may be held up on their way here, or in the queue of jobs to derive. */
    bool held_up = jt_known(newest_of(at_work)) && jt_or(dated, since) < since - REFRESH_LONGEST;
    const char *host;
    json_t *last;
    json_object_foreach (at_work, host, last)
        held_up |= jt_or(jt_value_time(last), run->detail ? run->record.started_at : since) < since;
    run->stale = held_up || json_object_size(silent);
    if (with_finding && json_object_size(silent))
        json_array_insert_new(run->findings, 0, finding_of(silent));
}

json_t *jt_silent_hosts_of_runs(const struct jt_run *const *runs, size_t count)
{
    json_t *hosts = json_array(), *host;
    json_auto_t *seen = json_object();
    for (size_t r = 0, i; r < count; r++) {
        if (!jt_findings_have(runs[r]->findings, JT_SILENT_NODE))
            continue;
        json_array_foreach (jt_json_at(jt_raised_at(runs[r]->findings, 0).evidence, "hosts"), i, host) {
            if (!json_object_get(seen, json_string_value(host)))
                json_array_append(hosts, host);
            json_object_set(seen, json_string_value(host), host);
        }
    }
    return hosts;
}

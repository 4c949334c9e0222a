#include "reports/documents/series/document.h"

#include "lib/base/cleanup.h"
#include "lib/base/json.h"
#include "lib/base/memory.h"
#include "lib/base/number.h"
#include "model/run/match.h"
#include "reports/documents/series/lines.h"

static int read_buffer(void *context, const char *cluster, const char *raw_id, const char *owner,
                       struct jt_sample_cache *cache, struct jt_observations *list, struct jt_error *err)
{
    const struct jt_buffer *records = context;
    (void)cluster, (void)raw_id, (void)owner;
    jt_sample_cache_add(cache, list, records->data, records->size, err);
    return 0;
}

struct jt_samples jt_samples_in(const struct jt_buffer *records)
{
    return (struct jt_samples){ read_buffer, (void *)records };
}

static int64_t time_at(const json_t *json, const char *path)
{
    const char *text = jt_text_at(json, path);
    return text ? jt_time_parse(text) : JT_UNKNOWN;
}

/* Rebuilds as much of the run's scheduler record as matching needs. */
static void add_record_of(struct jt_sched_records *records, const json_t *run)
{
    struct jt_sched_record *record = jt_sched_records_push(records);
    jt_auto(jt_strings) hosts = { 0 };
    const json_t *nodes = jt_json_at(run, "nodes");
    for (size_t i = 0; i < json_array_size(nodes); i++)
        jt_strings_push(&hosts, jt_strdup(jt_text_at(json_array_get(nodes, i), "host")));
    record->hosts = hosts.count ? jt_strings_join(&hosts, ",") : NULL;
    record->started_at = time_at(run, "start");
    record->ended_at = time_at(run, "end");
}

/* Without this, a run with no known end would take the samples of the next job with its id, maybe another user's.
 */
static int add_next_start(struct jt_sched_records *records, const json_t *run, struct jt_samples samples,
                          struct jt_error *err)
{
    const struct jt_sched_record *last = records->count ? &records->items[records->count - 1] : NULL;
    int64_t next = JT_UNKNOWN;
    if (last && !jt_known(last->ended_at) && samples.next_start &&
        samples.next_start(samples.context, jt_text_at(run, "cluster"), jt_text_at(run, "raw_id"), last->started_at,
                           &next, err) < 0)
        return -1;
    if (jt_known(next))
        jt_sched_records_push(records)->started_at = next;
    return 0;
}

static json_t *series_of_run(const json_t *run, const struct jt_matches *matches, size_t points)
{
    int64_t from = time_at(run, "start"), to = time_at(run, "end"), last = from;
    struct jt_slices slices = { 0 };
    for (size_t i = 0; i < matches->runs.count && !slices.count; i++)
        if (matches->runs.items[i].started_at == from)
            slices = matches->slices[i];
    for (size_t i = 0; i < slices.count; i++)
        last = jt_max(last, jt_min(slices.items[i].observation->last_at, slices.items[i].to));
    struct jt_grid grid = jt_grid_over(from, jt_or(to, last), points);
    return json_pack("{ss ss so so so sI so}", "job_id", jt_text_at(run, "job_id"), "raw_id",
                     jt_text_at(run, "raw_id"), "start", jt_json_time(from), "seconds",
                     jt_json_per(grid.to - grid.from, 1000), "step_seconds", jt_json_per(grid.step, 1000), "points",
                     (json_int_t)grid.count, "metrics", jt_series_metrics(&grid, &slices));
}

static bool same_raw_id(const json_t *a, const json_t *b)
{
    return jt_text_equal(jt_text_at(a, "raw_id"), jt_text_at(b, "raw_id"));
}

/* Fills the places in `each` of all runs that have this one's raw id, so that its records are read once. */
static int add_raw_id(json_t *each, const json_t *runs, const json_t *run, struct jt_samples samples, size_t points,
                      struct jt_error *err)
{
    bool self = jt_text_equal(jt_text_at(run, "origin"), "self");
    const char *owner = self && jt_text_at(run, "user") ? jt_text_at(run, "user") : "";
    g_autoptr(jt_sample_cache) cache = jt_sample_cache_new();
    jt_auto(jt_observations) observations = { 0 };
    jt_auto(jt_sched_records) records = { 0 };
    for (size_t i = 0; !self && i < json_array_size(runs); i++)
        if (same_raw_id(json_array_get(runs, i), run))
            add_record_of(&records, json_array_get(runs, i));
    jt_sample_cache_raise_limit(cache);
    if (samples.read(samples.context, jt_text_at(run, "cluster"), jt_text_at(run, "raw_id"), owner, cache,
                     &observations, err) < 0 ||
        add_next_start(&records, run, samples, err) < 0)
        return -1;
    jt_auto(jt_matches) matches = { 0 };
    jt_observations_finish(&observations);
    jt_match(&matches, &records, &observations, owner);
    jt_sample_cache_share(cache);
    size_t first = json_array_size(runs) - json_array_size(each);
    for (size_t i = first; i < json_array_size(runs); i++)
        if (same_raw_id(json_array_get(runs, i), run))
            json_array_set_new(each, i - first, series_of_run(json_array_get(runs, i), &matches, points));
    return jt_sample_cache_check(cache, err);
}

json_t *jt_series_document(const json_t *job, struct jt_samples samples, size_t points, struct jt_error *err)
{
    if (samples.fetch)
        return samples.fetch(samples.context, points, err);
    const json_t *runs = jt_json_at(job, "runs");
    size_t count = json_array_size(runs);
    size_t first = count > JT_SERIES_RUNS_MAX ? count - JT_SERIES_RUNS_MAX : 0;
    json_auto_t *each = json_array();
    for (size_t i = first; i < count; i++)
        json_array_append_new(each, json_null());
    for (size_t i = first; i < count; i++)
        if (json_is_null(json_array_get(each, i - first)) &&
            add_raw_id(each, runs, json_array_get(runs, i), samples, points, err) < 0)
            return NULL;
    return json_pack("{ss ss sI sO}", "cluster", jt_text_at(job, "cluster"), "job_id", jt_text_at(job, "job_id"),
                     "runs_left_out", (json_int_t)first, "runs", each);
}

#include "reports/documents/job_document.h"

#include <errno.h>
#include <glib.h>
#include <string.h>

#include "lib/base/json.h"
#include "lib/base/memory.h"
#include "lib/base/number.h"
#include "model/findings/settings.h"
#include "model/run/unstarted.h"
#include "reports/documents/figures_json.h"
#include "reports/documents/job_json.h"
#include "reports/documents/job_unstarted.h"
#include "reports/documents/series/document.h"
#include "reports/render/page.h"

/* An array's tasks share a submit time, unless the first run of one that was requeued is not known. */
#define FAMILY_SPAN (30 * JT_DAY)

typedef const struct jt_run *const *run_list;

void jt_finding_set_link(json_t *finding, const struct jt_strings *sections)
{
    const char *link = jt_finding_link(sections, jt_text_at(finding, "id"));
    if (link)
        json_object_set_new(finding, "link", json_string(link));
    else
        json_object_del(finding, "link");
}

/* One run's use of one node. */
struct visit {
    const struct jt_node *node;
    run_list run;
};

static int by_host_then_run(const void *left, const void *right)
{
    const struct visit *a = left, *b = right;
    int order = strverscmp(a->node->host, b->node->host);
    return order ? order : jt_compare(a->run - b->run, 0);
}

/* Makes a long list. A page shows only its first rows, so it gets just an outline of the others. */
static json_t *list_of(struct jt_item_maker maker, json_t *(*make_outline)(void *context, size_t index),
                       struct jt_lazy_lists *lazy)
{
    if (lazy)
        return jt_lazy_lists_add(lazy, maker);
    json_t *list = json_array();
    for (size_t i = 0; i < maker.count; i++) {
        bool is_whole = i < JT_TABLE_ROWS_MAX;
        json_array_append_new(list, is_whole ? maker.make(maker.context, i) : make_outline(maker.context, i));
    }
    maker.free(maker.context);
    return list;
}

static json_t *outline_of(const json_t *whole, const char *const *paths, size_t count)
{
    json_t *outline = json_object();
    for (size_t i = 0; i < count; i++)
        jt_json_copy_path(outline, whole, paths[i]);
    return outline;
}

struct node_list {
    struct visit *visits; /* ordered by host */
    size_t *starts;       /* for each host, the place of its first visit; and then the number of visits */
};

static void free_node_list(void *context)
{
    struct node_list *list = context;
    free(list->visits);
    free(list->starts);
    free(list);
}

static json_t *make_node(void *context, size_t index)
{
    const struct node_list *list = context;
    const struct visit *first = list->visits + list->starts[index], *end = list->visits + list->starts[index + 1];
    struct jt_detail *detail = jt_detail_new();
    struct jt_figures total, one;
    jt_figures_of_node(&total, *first->run, first->node);
    jt_detail_add(detail, first->node->detail, true);
    for (const struct visit *visit = first + 1; visit < end; visit++) {
        jt_figures_of_node(&one, *visit->run, visit->node);
        jt_figures_add(&total, &one, false);
        jt_detail_add(detail, visit->node->detail, true);
    }
    jt_detail_sort(detail);
    const struct jt_detail *last = end[-1].node->detail;
    json_t *json = json_pack("{ss so}", "host", first->node->host, "last_sample",
                             jt_json_time(last ? last->pattern.sampled_until : JT_UNKNOWN));
    jt_figures_to_json(&total, json);
    jt_node_detail_to_json(detail, json);
    jt_detail_free(detail);
    return json;
}

static json_t *make_node_outline(void *context, size_t index)
{
    static const char *const paths[] = { "host",
                                         "allocated",
                                         "cpu.used_seconds",
                                         "cpu.efficiency",
                                         "gpu.utilization",
                                         "gpu.devices",
                                         "memory.peak_bytes",
                                         "ranks" };
    json_auto_t *whole = make_node(context, index);
    return outline_of(whole, paths, JT_COUNT(paths));
}

static json_t *nodes_of(run_list runs, size_t run_count, struct jt_lazy_lists *lazy)
{
    struct node_list *list = jt_alloc(1, sizeof *list);
    size_t visits = 0, hosts = 0;
    for (size_t r = 0; r < run_count; r++)
        for (size_t n = 0; n < runs[r]->node_count; n++)
            *JT_PUSH(list->visits, visits) = (struct visit){ &runs[r]->nodes[n], &runs[r] };
    JT_SORT(list->visits, visits, by_host_then_run);
    list->starts = jt_alloc(visits + 1, sizeof *list->starts);
    for (size_t i = 0; i < visits; i++)
        if (!i || !jt_text_equal(list->visits[i].node->host, list->visits[i - 1].node->host))
            list->starts[hosts++] = i;
    list->starts[hosts] = visits;
    return list_of((struct jt_item_maker){ hosts, make_node, list, free_node_list }, make_node_outline, lazy);
}

/* The runs of one job. */
struct job {
    struct jt_runs owned;
    struct jt_job_records of; /* those of them that are the job's */
    const struct jt_strings *sections;
    struct jt_lazy_lists *lazy;
};

static void free_job(void *context)
{
    struct job *job = context;
    jt_runs_free(&job->owned);
    free((void *)job->of.runs);
    free((void *)job->of.unstarted);
    free(job);
}

static json_t *run_of(const struct job *job, size_t index)
{
    json_t *run = json_pack("{ss}", "raw_id", job->of.runs[index]->record.raw_id);
    json_object_update_new(run, jt_job_to_json(job->of.runs + index, 1, job->sections));
    return run;
}

static json_t *make_run(void *context, size_t index)
{
    const struct job *job = context;
    json_t *run = run_of(job, index);
    json_object_set_new(run, "nodes", nodes_of(job->of.runs + index, 1, job->lazy));
    return run;
}

static json_t *hosts_of(const struct jt_run *run)
{
    json_t *hosts = json_array();
    for (size_t n = 0; n < run->node_count; n++)
        json_array_append_new(hosts, json_pack("{ss}", "host", run->nodes[n].host));
    return hosts;
}

/* The last runs stay whole, since they are drawn over time. To find their samples, the hosts of earlier runs of the
 * same job are needed too. */
static json_t *make_run_outline(void *context, size_t index)
{
    static const char *const paths[] = {
        "raw_id",          "job_id",           "state", "start", "end", "elapsed_seconds", "cpu.efficiency",
        "gpu.utilization", "memory.peak_bytes"
    };
    const struct job *job = context;
    if (index + JT_SERIES_RUNS_MAX >= job->of.run_count)
        return make_run(context, index);
    json_auto_t *whole = run_of(job, index);
    json_t *outline = outline_of(whole, paths, JT_COUNT(paths));
    if (!job->of.runs[index]->latest)
        json_object_set_new(outline, "nodes", hosts_of(job->of.runs[index]));
    return outline;
}

/* Most jobs have one run on a few nodes. Its figures are the job's, and are made only once. */
static void add_only_run(json_t *json, run_list run)
{
    json_object_set_new(json, "nodes", nodes_of(run, 1, NULL));
    json_t *only = json_pack("{ss}", "raw_id", (*run)->record.raw_id);
    json_object_update(only, json);
    json_object_set_new(json, "runs", json_pack("[o]", only));
}

/* Takes over the job. */
static json_t *document_of(struct job *job)
{
    json_t *json = jt_job_records_to_json(&job->of, job->sections);
    bool is_only_run = job->of.run_count == 1 && !job->of.unstarted_count;
    if (is_only_run && (!job->lazy || job->of.runs[0]->node_count <= JT_TABLE_ROWS_MAX)) {
        add_only_run(json, job->of.runs);
        free_job(job);
        return json;
    }
    json_object_set_new(json, "nodes", nodes_of(job->of.runs, job->of.run_count, job->lazy));
    struct jt_item_maker runs = { job->of.run_count, make_run, job, free_job };
    json_object_set_new(json, "runs", list_of(runs, make_run_outline, job->lazy));
    return json;
}

json_t *jt_job_document(run_list runs, size_t count, const struct jt_strings *sections)
{
    struct job *job = jt_alloc(1, sizeof *job);
    job->of.runs = g_memdup2((const void *)runs, count * sizeof(const struct jt_run *));
    job->of.run_count = count;
    job->sections = sections;
    return document_of(job);
}

struct jt_listed_jobs {
    struct jt_runs *jobs;
    size_t count;
    const struct jt_list_column *columns;
    const struct jt_strings *sections;
};

struct jt_listed_jobs *jt_listed_jobs_new(const struct jt_list_column *columns, const struct jt_strings *sections)
{
    struct jt_listed_jobs *list = jt_alloc(1, sizeof *list);
    list->columns = columns;
    list->sections = sections;
    return list;
}

void jt_listed_jobs_free(void *context)
{
    struct jt_listed_jobs *list = context;
    for (size_t i = 0; i < list->count; i++)
        jt_runs_free(&list->jobs[i]);
    free(list->jobs);
    free(list);
}

void jt_listed_jobs_add(struct jt_listed_jobs *list, struct jt_runs *runs)
{
    if (runs->count || runs->unstarted_count)
        *JT_PUSH(list->jobs, list->count) = *runs;
    *runs = (struct jt_runs){ 0 };
}

struct jt_runs *jt_listed_jobs_runs(struct jt_listed_jobs *list, size_t *count)
{
    *count = list->count;
    return list->jobs;
}

static json_t *make_listed_job(void *context, size_t index)
{
    const struct jt_listed_jobs *list = context;
    const struct jt_runs *job = &list->jobs[index];
    g_autofree const struct jt_run **runs = jt_alloc(job->count, sizeof(const struct jt_run *));
    for (size_t i = 0; i < job->count; i++)
        runs[i] = &job->items[i];
    const struct jt_run *end = job->unstarted; /* a listed job has one raw id, and so at most one */
    return jt_job_records_to_json(&(struct jt_job_records){ runs, &end, job->count, end != NULL }, list->sections);
}

/* Only a table in plain text shows so many rows. */
static json_t *make_listed_job_outline(void *context, size_t index)
{
    const struct jt_listed_jobs *list = context;
    json_auto_t *whole = make_listed_job(context, index);
    json_t *outline = json_object();
    for (const struct jt_list_column *column = list->columns; column->path; column++)
        if (column->title)
            jt_json_copy_path(outline, whole, column->path);
    return outline;
}

json_t *jt_listed_jobs_end(struct jt_listed_jobs *list, struct jt_lazy_lists *lazy)
{
    struct jt_item_maker jobs = { list->count, make_listed_job, list, jt_listed_jobs_free };
    return list_of(jobs, make_listed_job_outline, lazy);
}

int jt_job_id_parse(const char *typed, struct jt_job_id *id, struct jt_error *err)
{
    const char *raw = jt_text_after(typed, "raw:");
    *id = (struct jt_job_id){ raw ? raw : typed, raw != NULL };
    if (jt_text_is_name(id->text) || jt_is_task_range(id->text))
        return 0;
    jt_fail(err, EINVAL, "\"%.60s\" is not a job id", typed);
    return jt_hint(err, "Ids look like 123, 123_4, 123+1, 123[4].server or raw:123.");
}

static bool has_started(const struct jt_run *run)
{
    return jt_known(run->record.started_at);
}

static bool is_member(const struct jt_run *run, const struct jt_job_id *id)
{
    if (!has_started(run) && !id->raw && jt_text_equal(run->record.job_id, id->text))
        return true; /* jobcomp logs an array's pending tasks as a plain job of the array's id */
    const char *parent = run->record.parent_id;
    const char *rest = parent && !id->raw ? jt_text_after(id->text, parent) : NULL;
    return rest && (!*rest || (*rest == '.' && jt_text_ends_with(parent, "[]"))); /* PBS: 123[].server */
}

static bool belongs(const struct jt_run *run, const struct jt_run *anchor, const struct jt_job_id *id)
{
    if (jt_text_equal(run->record.raw_id, anchor->record.raw_id)) {
        if (run->job_since == anchor->job_since)
            return true;
        /* Only an array's ranges of pending tasks share a raw id with another of its tasks. */
        if (!jt_is_task_range(run->record.job_id) && !jt_is_task_range(anchor->record.job_id))
            return false;
    }
    /* Until the scheduler's record comes, the task that has the array's own id looks like a plain job. */
    bool family = is_member(anchor, id) || jt_text_equal(anchor->record.source, JT_SOURCE_COLLECTOR);
    return family && is_member(run, id) && jt_text_equal(run->record.user, anchor->record.user) &&
           llabs(run->job_since - anchor->job_since) <= FAMILY_SPAN;
}

/* On a scheduler's cluster, a user's own run cannot stand in the way of the scheduler's job of that id. Returns the
 * clusters on which a scheduler has one of the runs. */
static GHashTable *scheduled_clusters(const struct jt_runs *runs)
{
    GHashTable *clusters = g_hash_table_new(g_str_hash, g_str_equal);
    for (size_t i = 0; i < runs->count; i++)
        if (!*runs->items[i].owner)
            g_hash_table_add(clusters, runs->items[i].record.cluster);
    for (size_t i = 0; i < runs->unstarted_count; i++)
        g_hash_table_add(clusters, runs->unstarted[i].record.cluster);
    return clusters;
}

static int check_unambiguous(const struct jt_run *a, const struct jt_run *b, const struct jt_job_id *id,
                             struct jt_error *err)
{
    if (!jt_text_equal(a->record.cluster, b->record.cluster)) {
        jt_fail(err, EINVAL, "there is a job %s on %s and one on %s", id->text, a->record.cluster,
                b->record.cluster);
        return jt_hint(err, "Say which cluster, as in --cluster %s.", b->record.cluster);
    }
    if (!jt_text_equal(a->owner, b->owner)) {
        jt_fail(err, EINVAL, "several users have a job %s on %s", id->text, a->record.cluster);
        return jt_hint(err, "Say whose, as in --user %s.", b->owner);
    }
    return 0;
}

/* Whether it is a range of pending tasks that lacks the one task which the id names. */
static bool is_other_range(const struct jt_run *run, const struct jt_job_id *id)
{
    const char *range = run->record.job_id;
    return jt_is_task_range(range) && strchr(id->text, '_') && !jt_text_equal(range, id->text) &&
           !jt_task_range_has(range, id->text);
}

/* What the id could mean: first the jobs that ended while pending, and then the runs. */
static GPtrArray *candidates_among(const struct jt_runs *runs, const struct jt_job_id *id)
{
    g_autoptr(GHashTable) scheduled = scheduled_clusters(runs);
    GPtrArray *candidates = g_ptr_array_new();
    for (size_t i = 0; i < runs->unstarted_count; i++)
        if (!is_other_range(&runs->unstarted[i], id))
            g_ptr_array_add(candidates, &runs->unstarted[i]);
    for (size_t i = 0; i < runs->count; i++)
        if (!*runs->items[i].owner || !g_hash_table_contains(scheduled, runs->items[i].record.cluster))
            g_ptr_array_add(candidates, &runs->items[i]);
    return candidates;
}

/* A job that never started counts from when it was submitted. */
static int64_t began_at(const struct jt_run *run)
{
    return jt_or(run->record.started_at, jt_or(run->record.submitted_at, run->job_since));
}

json_t *jt_job_choose(struct jt_runs *runs, const struct jt_job_id *id, int64_t at,
                      const struct jt_strings *sections, struct jt_lazy_lists *lazy, struct jt_error *err)
{
    g_autoptr(GPtrArray) candidates = candidates_among(runs, id);
    const struct jt_run *anchor = NULL;
    for (guint i = 0; i < candidates->len; i++) {
        const struct jt_run *run = candidates->pdata[i];
        if (check_unambiguous(candidates->pdata[0], run, id, err) < 0)
            return NULL;
        if ((!jt_known(at) || began_at(run) <= at) && (!anchor || began_at(run) >= began_at(anchor)))
            anchor = run;
    }
    if (!anchor) {
        jt_fail(err, ENOENT, "there is no job %s%s", id->text, candidates->len ? " that had started by then" : "");
        jt_hint(err, "It may still be queued: a job shows up within a minute of its start. "
                     "List the known ones with: jobtally jobs");
        return NULL;
    }
    struct job *job = jt_alloc(1, sizeof *job);
    *job = (struct job){ .owned = *runs, .sections = sections, .lazy = lazy };
    job->of.runs = jt_alloc(runs->count, sizeof(const struct jt_run *));
    job->of.unstarted = jt_alloc(runs->unstarted_count, sizeof(const struct jt_run *));
    for (guint i = 0; i < candidates->len; i++) {
        const struct jt_run *run = candidates->pdata[i];
        if (!belongs(run, anchor, id))
            continue;
        if (has_started(run))
            job->of.runs[job->of.run_count++] = run;
        else
            job->of.unstarted[job->of.unstarted_count++] = run;
    }
    *runs = (struct jt_runs){ 0 };
    return document_of(job);
}

#include "reports/documents/series/document.h"

#include <errno.h>
#include <math.h>
#include <string.h>

#include "lib/base/json.h"
#include "lib/base/memory.h"
#include "model/measure/walk.h"
#include "model/run/figures.h"
#include "model/run/match.h"
#include "reports/documents/series/grid.h"

#define SLOW_INTERVAL JT_MINUTE                 /* a node's own counters may be read less often than a job's */
enum { THREADS_MAX = 4, HOSTS_PER_THREAD = 4 }; /* a login node or a server has other work too */
enum { STEPS_MAX = 1 << 20 };                   /* of all lines of a document */
enum { OUTLIERS_MAX = 3, LEAST_FOR_OUTLIERS = 4 };

/* One metric of one node or GPU. */
struct line {
    const char *host; /* borrowed */
    char *address;    /* of a GPU, if it is known */
    int64_t device;   /* unknown for a node's line */
    struct jt_grid_cell *cells;
};

struct host {
    struct jt_slices slices;
    struct {
        struct line *items;
        size_t count;
    } lines[JT_METRIC_END];
};

struct run {
    const struct jt_grid *grid;
    struct host *hosts;
    size_t count;
    _Atomic bool shared; /* some host may have had another job too */
    json_t *documents[JT_METRIC_END];
};

/* A GPU's time is drawn as a share of the time for which it was watched. */
static bool is_gpu_time(const struct jt_metric_row *row)
{
    return row->scope == JT_PER_GPU && row->unit == JT_MICROSECONDS;
}

/* The grid has a counter's rise per millisecond. This turns it into CPUs, watts, or an amount per second. */
static double scale_of(const struct jt_metric_row *row)
{
    if (row->kind == JT_GAUGE || is_gpu_time(row) || row->unit == JT_MILLIJOULES)
        return 1;
    return row->unit == JT_MICROSECONDS ? 1e-3 : 1e3;
}

/* Adds to cells what the walk finds. */
static void gather(const struct jt_grid *grid, struct jt_walk walk, struct jt_grid_cell *cells)
{
    while (jt_walk_next(&walk)) {
        const struct jt_slice slice = { walk.observation, walk.from, walk.to };
        int64_t interval = jt_min(jt_sample_interval(walk.observation), JT_TIME_MAX);
        int64_t longest = 2 * (jt_is_of_node(walk.metric) ? jt_max(interval, SLOW_INTERVAL) : interval);
        g_autofree struct jt_grid_cell *part = jt_alloc(grid->count, sizeof *part);
        if (jt_is_gauge(walk.metric)) {
            jt_grid_gauge(grid, part, &slice, walk.column, longest);
        } else if (is_gpu_time(&jt_metrics[walk.metric])) {
            const struct jt_column *watched =
                jt_series_find(&walk.observation->series, JT_GPU_WATCHED, walk.column->device);
            if (watched)
                jt_grid_rate(grid, part, &slice, walk.column, watched, longest);
        } else {
            jt_grid_rate(grid, part, &slice, walk.column, NULL, longest);
        }
        jt_grid_add(grid, cells, part);
    }
}

/* Adds the host's line of a metric, or with a known place that of one GPU, unless it has no samples. */
static void add_line(const struct jt_grid *grid, struct host *host, enum jt_metric metric,
                     const struct jt_gpu_name *gpus, size_t gpu_count, int64_t place)
{
    const struct jt_slices *here = &host->slices;
    const struct jt_observation *first = here->items[0].observation;
    g_autofree struct jt_grid_cell *cells = jt_alloc(grid->count, sizeof *cells);
    const struct jt_gpu_name *gpu = jt_known(place) ? &gpus[place] : NULL;
    if (gpu)
        gather(grid, JT_WALK(here, metric, .gpu = gpu), cells);
    for (unsigned device = 0; device < jt_metric_columns(metric); device++)
        gather(grid, JT_WALK(here, metric, .device = device), cells);
    /* Huge pages and an APU's device allocations come out of the host's memory. */
    if (metric == JT_MEMORY_NEED)
        gather(grid, JT_WALK(here, JT_MEMORY_HUGE), cells);
    if (metric == JT_MEMORY_NEED && first->facts.gpu_shares_memory && jt_series_peek(&first->series, metric, 0))
        for (size_t i = 0; i < gpu_count; i++)
            gather(grid, JT_WALK(here, JT_GPU_MEMORY, .gpu = &gpus[i]), cells);
    size_t step = 0;
    while (step < grid->count && !cells[step].covered)
        step++;
    if (step == grid->count)
        return;
    char *address = gpu ? g_strndup(gpu->address, gpu->length) : NULL;
    *JT_PUSH(host->lines[metric].items, host->lines[metric].count) =
        (struct line){ first->subject.host, address, place, g_steal_pointer(&cells) };
}

static void gather_host(void *number, void *context)
{
    struct run *run = context;
    struct host *host = &run->hosts[GPOINTER_TO_SIZE(number) - 1];
    size_t gpu_count;
    g_autofree struct jt_gpu_name *gpus = jt_gpu_names(&host->slices, &gpu_count);
    for (unsigned metric = 1; metric < JT_METRIC_END; metric++) {
        if (!jt_metrics[metric].series)
            continue;
        if (jt_metrics[metric].scope != JT_PER_GPU)
            add_line(run->grid, host, metric, gpus, gpu_count, JT_UNKNOWN);
        else
            for (size_t i = 0; i < gpu_count; i++)
                add_line(run->grid, host, metric, gpus, gpu_count, (int64_t)i);
    }
    if (!jt_had_node_alone(&host->slices))
        run->shared = true;
    for (size_t i = 0; i < host->slices.count; i++)
        jt_series_unload(&host->slices.items[i].observation->series);
}

/* Sizes and rates are whole; what is small keeps four decimals. */
static json_t *level(double value)
{
    return jt_json_number(value >= 1000 ? round(value) : round(value * 1e4) / 1e4);
}

static double mean_of(const struct jt_grid_cell *cell)
{
    return cell->covered ? cell->amount / (double)cell->covered : NAN;
}

static double average_of(const struct jt_grid *grid, const struct line *line)
{
    struct jt_grid_cell all = { 0 };
    for (size_t i = 0; i < grid->count; i++) {
        all.amount += line->cells[i].amount;
        all.covered += line->cells[i].covered;
    }
    return mean_of(&all);
}

static json_t *line_document(const struct jt_grid *grid, const struct line *line, double scale)
{
    json_t *means = json_array(), *peaks = json_array();
    for (const struct jt_grid_cell *cell = line->cells; cell < line->cells + grid->count; cell++) {
        json_array_append_new(means, level(mean_of(cell) * scale));
        json_array_append_new(peaks, level(cell->covered ? cell->peak * scale : NAN));
    }
    return json_pack("{ss so ss? so so so}", "host", line->host, "device", jt_json_count(line->device), "address",
                     line->address, "average", level(average_of(grid, line) * scale), "mean", means, "max", peaks);
}

static json_t *spread_of(const struct jt_grid *grid, const struct line *lines, size_t count, double scale)
{
    json_t *lows = json_array(), *medians = json_array(), *means = json_array(), *peaks = json_array();
    g_autofree double *values = jt_alloc(count, sizeof *values);
    for (size_t i = 0; i < grid->count; i++) {
        size_t seen = 0;
        double sum = 0, peak = NAN;
        for (size_t l = 0; l < count; l++)
            if (lines[l].cells[i].covered) {
                values[seen] = mean_of(&lines[l].cells[i]);
                sum += values[seen++];
                peak = fmax(peak, lines[l].cells[i].peak);
            }
        json_array_append_new(medians, level(jt_median(values, seen) * scale));
        json_array_append_new(lows, level(seen ? values[0] * scale : NAN));
        json_array_append_new(means, level(seen ? sum / (double)seen * scale : NAN));
        json_array_append_new(peaks, level(peak * scale));
    }
    return json_pack("{so so so so}", "min", lows, "median", medians, "mean", means, "max", peaks);
}

/* A line stands out if its average is a fifth away from the median, and far more than the others' are. */
static json_t *outliers_of(const struct jt_grid *grid, const struct line *lines, size_t count)
{
    json_t *places = json_array();
    g_autofree double *away = jt_alloc(count, sizeof *away);
    g_autofree double *sorted = jt_alloc(count, sizeof *sorted);
    for (size_t l = 0; l < count; l++)
        sorted[l] = away[l] = average_of(grid, &lines[l]);
    double median = jt_median(sorted, count);
    for (size_t l = 0; l < count; l++)
        sorted[l] = away[l] = fabs(away[l] - median);
    double usual = fmax(median / 5, 6 * jt_median(sorted, count));
    bool several_hosts = strcmp(lines[0].host, lines[count - 1].host) != 0;
    while (count >= LEAST_FOR_OUTLIERS && json_array_size(places) < OUTLIERS_MAX) {
        size_t farthest = 0;
        for (size_t l = 1; l < count; l++)
            farthest = away[l] > away[farthest] ? l : farthest;
        if (away[farthest] <= usual)
            break;
        json_array_append_new(places, json_integer((json_int_t)farthest));
        for (size_t l = 0; l < count; l++) /* only one GPU of each node is named, unless there is one node */
            if (l == farthest || (several_hosts && strcmp(lines[l].host, lines[farthest].host) == 0))
                away[l] = 0;
    }
    return places;
}

static int by_host(const void *left, const void *right)
{
    const struct line *a = left, *b = right;
    int order = strverscmp(a->host, b->host);
    return order ? order : jt_compare(a->device, b->device);
}

/* Turns the hosts' lines of one metric into its document, and frees them. */
static void describe_metric(void *number, void *context)
{
    struct run *run = context;
    enum jt_metric metric = GPOINTER_TO_SIZE(number);
    g_autofree struct line *lines = NULL;
    size_t count = 0;
    for (const struct host *host = run->hosts; host < run->hosts + run->count; host++) {
        for (size_t i = 0; i < host->lines[metric].count; i++)
            *JT_PUSH(lines, count) = host->lines[metric].items[i];
        free(host->lines[metric].items);
    }
    if (!count)
        return;
    JT_SORT(lines, count, by_host);
    double scale = scale_of(&jt_metrics[metric]);
    const char *scope = "job";
    if (jt_is_of_node(metric))
        scope = run->shared ? "shared" : "node";
    json_t *each = json_array();
    run->documents[metric] =
        json_pack("{ss so so so}", "scope", scope, "lines", each, "spread",
                  spread_of(run->grid, lines, count, scale), "outliers", outliers_of(run->grid, lines, count));
    for (size_t i = 0; i < count; i++) {
        json_array_append_new(each, line_document(run->grid, &lines[i], scale));
        free(lines[i].address);
        free(lines[i].cells);
    }
}

/* Calls work with each number from 1 to last: in this thread if the run is small, or if no other can be started. */
static void for_each(struct run *run, GFunc work, size_t last)
{
    int threads = (int)MIN(run->count / HOSTS_PER_THREAD, MIN(g_get_num_processors(), THREADS_MAX));
    GThreadPool *pool = threads > 1 ? g_thread_pool_new(work, run, threads, TRUE, NULL) : NULL;
    for (size_t number = 1; number <= last; number++) {
        if (pool && g_thread_pool_get_num_threads(pool))
            g_thread_pool_push(pool, GSIZE_TO_POINTER(number), NULL);
        else
            work(GSIZE_TO_POINTER(number), run);
    }
    if (pool)
        g_thread_pool_free(pool, FALSE, TRUE);
}

/* The "metrics" object, from slices that are ordered by host. It has only what was measured. */
static json_t *metrics_of(const struct jt_grid *grid, const struct jt_slices *slices)
{
    g_autofree struct host *hosts = jt_alloc(slices->count, sizeof *hosts);
    struct run run = { grid, hosts };
    for (size_t done = 0; done < slices->count; run.count++) {
        struct jt_slices left = { slices->items + done, slices->count - done };
        hosts[run.count].slices = jt_slices_of_host(&left, left.items[0].observation->subject.host);
        done += hosts[run.count].slices.count;
    }
    for_each(&run, gather_host, run.count);
    for_each(&run, describe_metric, JT_METRIC_END - 1);
    json_t *metrics = json_object();
    for (unsigned metric = 1; metric < JT_METRIC_END; metric++)
        if (run.documents[metric])
            json_object_set_new(metrics, jt_metrics[metric].series, run.documents[metric]);
    return metrics;
}

static int read_buffer(void *context, const char *cluster, const char *raw_id, const char *owner,
                       struct jt_sample_cache *cache, struct jt_observations *list, struct jt_error *err)
{
    const struct jt_buffer *records = context;
    (void)cluster, (void)raw_id, (void)owner;
    return jt_sample_cache_add(cache, list, records->data, records->size, err) < 0 && err->errnum == E2BIG ? -1 : 0;
}

struct jt_samples jt_samples_in(const struct jt_buffer *records)
{
    return (struct jt_samples){ read_buffer, (void *)records };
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
    record->started_at = jt_row_time(run, "start");
    record->ended_at = jt_row_time(run, "end");
}

/* A run with no known end must not take the samples of the next job with its id, maybe another user's. */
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

/* Each step of each line costs about 120 bytes, so runs with very many nodes and GPUs get fewer steps. */
static size_t affordable_points(const struct jt_slices *slices, size_t runs, size_t points)
{
    size_t lines = 0;
    for (size_t done = 0; done < slices->count;) {
        struct jt_slices left = { slices->items + done, slices->count - done };
        struct jt_slices here = jt_slices_of_host(&left, left.items[0].observation->subject.host);
        size_t gpus;
        free(jt_gpu_names(&here, &gpus));
        for (unsigned metric = 1; metric < JT_METRIC_END; metric++)
            if (jt_metrics[metric].series)
                lines += jt_metrics[metric].scope == JT_PER_GPU ? gpus : 1;
        done += here.count;
    }
    return CLAMP(STEPS_MAX / MAX(lines * runs, 1), 1, points);
}

static json_t *series_of_run(const json_t *run, const struct jt_matches *matches, size_t runs, size_t points)
{
    int64_t from = jt_row_time(run, "start"), to = jt_row_time(run, "end"), last = from;
    struct jt_slices slices = { 0 };
    for (size_t i = 0; i < matches->runs.count && !slices.count; i++)
        if (matches->runs.items[i].started_at == from)
            slices = matches->slices[i];
    for (size_t i = 0; i < slices.count; i++)
        last = jt_max(last, jt_min(slices.items[i].observation->last_at, slices.items[i].to));
    struct jt_grid grid = jt_grid_over(from, jt_or(to, last), affordable_points(&slices, runs, points));
    return json_pack("{ss ss so so so sI so}", "job_id", jt_text_at(run, "job_id"), "raw_id",
                     jt_text_at(run, "raw_id"), "start", jt_json_time(from), "seconds",
                     jt_json_per(grid.to - grid.from, 1000), "step_seconds", jt_json_per(grid.step, 1000), "points",
                     (json_int_t)grid.count, "metrics", metrics_of(&grid, &slices));
}

static bool same_raw_id(const json_t *a, const json_t *b)
{
    return jt_text_equal(jt_text_at(a, "raw_id"), jt_text_at(b, "raw_id"));
}

/* A job that is set aside has no samples to draw. It may also have passed its limits since it was derived. */
static int read_samples(const json_t *run, const char *owner, struct jt_samples samples,
                        struct jt_sample_cache *cache, struct jt_observations *list, struct jt_error *err)
{
    if (jt_text_at(run, "set_aside"))
        return 0;
    const char *cluster = jt_text_at(run, "cluster");
    if (samples.read(samples.context, cluster, jt_text_at(run, "raw_id"), owner, cache, list, err) == 0)
        return 0;
    if (err->errnum != E2BIG)
        return -1;
    jt_sample_cache_set_aside(cache, list, err->text);
    return 0;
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
    jt_sample_cache_share(cache);
    if (read_samples(run, owner, samples, cache, &observations, err) < 0 ||
        add_next_start(&records, run, samples, err) < 0)
        return -1;
    jt_auto(jt_matches) matches = { 0 };
    jt_observations_finish(&observations);
    jt_match(&matches, &records, &observations, owner);
    size_t first = json_array_size(runs) - json_array_size(each);
    for (size_t i = first; i < json_array_size(runs); i++)
        if (same_raw_id(json_array_get(runs, i), run))
            json_array_set_new(each, i - first,
                               series_of_run(json_array_get(runs, i), &matches, json_array_size(each), points));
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
    size_t nodes = 0;
    for (size_t i = first; i < count; i++) {
        const json_t *run = json_array_get(runs, i);
        json_array_append_new(each, json_null());
        if (jt_number_at(run, "coverage") > 0)
            nodes += json_array_size(jt_json_at(run, "nodes"));
    }
    if (samples.fit_points && samples.fit_points(samples.context, nodes, &points, err) < 0)
        return NULL;
    for (size_t i = first; i < count; i++)
        if (json_is_null(json_array_get(each, i - first)) &&
            add_raw_id(each, runs, json_array_get(runs, i), samples, points, err) < 0)
            return NULL;
    return json_pack("{ss ss sI sO}", "cluster", jt_text_at(job, "cluster"), "job_id", jt_text_at(job, "job_id"),
                     "runs_left_out", (json_int_t)first, "runs", each);
}

#include "reports/documents/series/lines.h"

#include <stdlib.h>
#include <string.h>

#include "lib/base/memory.h"
#include "lib/base/number.h"
#include "lib/base/times.h"
#include "model/measure/walk.h"
#include "model/run/infer.h"
#include "reports/documents/series/parallel.h"
#include "reports/documents/series/spread.h"

#define DEFAULT_INTERVAL (10 * JT_SECOND)
#define BRIEFLY_SHARED 0.01     /* as for the job's totals: the job before may linger for a moment */
#define SLOW_INTERVAL JT_MINUTE /* a node's own counters may be read less often than a job's */
enum { HOSTS_PER_THREAD = 4 };  /* at least; fewer are not worth one */

static const struct quantity {
    const char *key;
    double scale; /* from the metric's unit, or that per millisecond, to the key's */
    enum jt_metric metric;
    enum { COUNTER, GAUGE, SHARE } kind;
    enum { JOB, GPU, NODE } of;
    unsigned devices; /* how many columns add up to a node's line */
} quantities[] = {
    { "cpu_cores", 1e-3, JT_CPU_USED, COUNTER, JOB, 1 },
    { "memory_bytes", 1, JT_MEMORY_NEED, GAUGE, JOB, 1 },
    { "cache_bytes", 1, JT_MEMORY_CACHE, GAUGE, JOB, 1 },
    { "gpu_utilization", 1, JT_GPU_BUSY, SHARE, GPU },
    { "gpu_memory_bytes", 1, JT_GPU_MEMORY, GAUGE, GPU },
    { "gpu_watts", 1, JT_GPU_ENERGY, COUNTER, GPU },
    { "read_bytes_per_second", 1e3, JT_IO_READ, COUNTER, JOB, 1 },
    { "write_bytes_per_second", 1e3, JT_IO_WRITE, COUNTER, JOB, 1 },
    { "syscall_read_bytes_per_second", 1e3, JT_IO_SYSCALL_READ, COUNTER, JOB, 1 },
    { "syscall_write_bytes_per_second", 1e3, JT_IO_SYSCALL_WRITE, COUNTER, JOB, 1 },
    { "fs_read_bytes_per_second", 1e3, JT_NODE_FS_READ, COUNTER, NODE, JT_FILE_SYSTEMS },
    { "fs_write_bytes_per_second", 1e3, JT_NODE_FS_WRITE, COUNTER, NODE, JT_FILE_SYSTEMS },
    { "received_bytes_per_second", 1e3, JT_NODE_RECEIVED, COUNTER, NODE, JT_NETWORKS },
    { "sent_bytes_per_second", 1e3, JT_NODE_SENT, COUNTER, NODE, JT_NETWORKS },
    { "node_watts", 1, JT_NODE_ENERGY, COUNTER, NODE, 1 },
};

struct gathering {
    const struct jt_grid *grid;
    const struct quantity *quantity;
    struct jt_series_line *lines;
    size_t count;
    struct jt_grid_cell *column; /* room to work in */
};

/* Adds to cells what the walk finds. */
static void gather(struct gathering *g, struct jt_walk walk, struct jt_grid_cell *cells)
{
    const struct quantity *q = g->quantity;
    while (jt_walk_next(&walk)) {
        const struct jt_slice slice = { walk.observation, walk.from, walk.to };
        int64_t interval = jt_min(jt_or(walk.observation->facts.interval_ms, DEFAULT_INTERVAL), JT_TIME_MAX);
        int64_t longest = 2 * (q->of == NODE ? jt_max(interval, SLOW_INTERVAL) : interval);
        const struct jt_column *watched =
            q->kind == SHARE ? jt_series_find(&walk.observation->series, JT_GPU_WATCHED, walk.column->device)
                             : NULL;
        memset(g->column, 0, g->grid->count * sizeof *g->column);
        if (q->kind == GAUGE)
            jt_grid_gauge(g->grid, g->column, &slice, walk.column, longest);
        else if (q->kind == COUNTER || watched)
            jt_grid_rate(g->grid, g->column, &slice, walk.column, watched, longest);
        jt_grid_add(g->grid, cells, g->column);
    }
}

/* Takes over the line, and drops it if it is all gap. */
static void keep(struct gathering *g, struct jt_series_line line)
{
    for (size_t i = 0; i < g->grid->count; i++)
        if (line.cells[i].covered) {
            *JT_PUSH(g->lines, g->count) = line;
            return;
        }
    free(line.cells);
    free(line.address);
}

static void gather_host(struct gathering *g, const char *host, const struct jt_slices *here)
{
    const struct quantity *q = g->quantity;
    const struct jt_observation *first = here->items[0].observation;
    size_t gpu_count;
    struct jt_gpu_name *gpus = jt_gpu_names(here, &gpu_count);
    for (size_t i = 0; i < (q->of == GPU ? gpu_count : 1); i++) {
        struct jt_series_line line = { host, NULL, JT_UNKNOWN, jt_alloc(g->grid->count, sizeof *line.cells) };
        if (q->of == GPU) {
            line.device = (int64_t)i;
            line.address = gpus[i].address ? jt_format("%.*s", (int)gpus[i].length, gpus[i].address) : NULL;
            gather(g, JT_WALK(here, q->metric, .gpu = &gpus[i]), line.cells);
        }
        for (unsigned device = 0; device < q->devices; device++)
            gather(g, JT_WALK(here, q->metric, .device = device, .once = q->of == NODE), line.cells);
        /* An APU's device allocations come out of the host's memory. */
        if (q->metric == JT_MEMORY_NEED && first->facts.gpu_shares_memory &&
            jt_series_peek(&first->series, JT_MEMORY_NEED, 0))
            for (size_t gpu = 0; gpu < gpu_count; gpu++)
                gather(g, JT_WALK(here, JT_GPU_MEMORY, .gpu = &gpus[gpu]), line.cells);
        keep(g, line);
    }
    free(gpus);
}

static int by_host(const void *left, const void *right)
{
    const struct jt_series_line *a = left, *b = right;
    int order = strverscmp(a->host, b->host);
    return order ? order : jt_compare(a->device, b->device);
}

struct host {
    struct jt_slices slices;
    struct gathering of[JT_COUNT(quantities)];
    bool alone; /* the job is known to have had it to itself */
};

struct run {
    const struct jt_grid *grid;
    struct host *hosts;
    size_t count;
    json_t *metrics[JT_COUNT(quantities)];
};

static void gather_all_of_host(void *context, size_t place)
{
    const struct run *run = context;
    struct host *host = &run->hosts[place];
    const struct jt_slices *here = &host->slices;
    struct jt_grid_cell *room = jt_alloc(run->grid->count, sizeof *room);
    for (size_t q = 0; q < JT_COUNT(quantities); q++) {
        host->of[q] = (struct gathering){ run->grid, &quantities[q], .column = room };
        gather_host(&host->of[q], here->items[0].observation->subject.host, here);
    }
    free(room);
    struct jt_walk shared = JT_WALK(here, JT_NODE_SHARED, .once = true);
    int64_t shared_us = jt_walk_count(shared);
    host->alone = shared_us == 0 || jt_ratio(shared_us, jt_walk_length(shared)) / 1000 <= BRIEFLY_SHARED;
    for (size_t i = 0; i < here->count; i++)
        jt_series_unload(&here->items[i].observation->series);
}

/* Frees that quantity's lines. */
static void describe_quantity(void *context, size_t q)
{
    struct run *run = context;
    struct jt_series_line *lines = NULL;
    size_t count = 0;
    bool alone = true;
    for (const struct host *host = run->hosts; host < run->hosts + run->count; host++) {
        for (size_t i = 0; i < host->of[q].count; i++)
            *JT_PUSH(lines, count) = host->of[q].lines[i];
        free(host->of[q].lines);
        alone &= host->alone;
    }
    if (count) {
        run->metrics[q] = json_pack("{ss}", "scope", quantities[q].of != NODE ? "job" : alone ? "node" : "shared");
        JT_SORT(lines, count, by_host);
        json_object_update_new(run->metrics[q], jt_lines_document(run->grid, lines, count, quantities[q].scale));
    }
    for (size_t i = 0; i < count; i++) {
        free(lines[i].address);
        free(lines[i].cells);
    }
    free(lines);
}

json_t *jt_series_metrics(const struct jt_grid *grid, const struct jt_slices *slices)
{
    struct run run = { grid, jt_alloc(slices->count, sizeof *run.hosts) };
    for (size_t i = 0; i < slices->count; i += run.hosts[run.count++].slices.count) {
        struct jt_slices rest = { slices->items + i, slices->count - i };
        run.hosts[run.count].slices = jt_slices_of_host(&rest, rest.items[0].observation->subject.host);
    }
    jt_in_parallel(run.count, run.count / HOSTS_PER_THREAD, gather_all_of_host, &run);
    jt_in_parallel(JT_COUNT(quantities), run.count / HOSTS_PER_THREAD, describe_quantity, &run);
    json_t *metrics = json_object();
    for (size_t q = 0; q < JT_COUNT(quantities); q++)
        if (run.metrics[q])
            json_object_set_new(metrics, quantities[q].key, run.metrics[q]);
    free(run.hosts);
    return metrics;
}

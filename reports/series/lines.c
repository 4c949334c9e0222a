#include "reports/series/lines.h"

#include <stdlib.h>
#include <string.h>

#include "common/memory.h"
#include "common/model/infer.h"
#include "common/model/walk.h"
#include "common/number.h"
#include "common/times.h"
#include "reports/series/spread.h"

#define DEFAULT_INTERVAL (10 * JT_SECOND)
#define BRIEFLY_SHARED 0.01     /* as for the job's totals: the job before may linger for a moment */
#define SLOW_INTERVAL JT_MINUTE /* a node's own counters may be read less often than a job's */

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
    struct jt_line *lines;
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
static void keep(struct gathering *g, struct jt_line line)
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
        struct jt_line line = { host, NULL, JT_UNKNOWN, jt_alloc(g->grid->count, sizeof *line.cells) };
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
    const struct jt_line *a = left, *b = right;
    int order = strverscmp(a->host, b->host);
    return order ? order : jt_compare(a->device, b->device);
}

/* Returns whether the job is known to have had the host to itself. */
static bool add_host(struct gathering *all, const struct jt_slices *here)
{
    for (size_t q = 0; q < JT_COUNT(quantities); q++)
        gather_host(&all[q], here->items[0].observation->subject.host, here);
    struct jt_walk shared = JT_WALK(here, JT_NODE_SHARED, .once = true);
    int64_t shared_us = jt_walk_count(shared);
    return shared_us == 0 || jt_ratio(shared_us, jt_walk_length(shared)) / 1000 <= BRIEFLY_SHARED;
}

/* Frees the lines. */
static void add_metric(json_t *metrics, struct gathering *g, bool alone)
{
    const struct quantity *q = g->quantity;
    if (g->count) {
        json_t *metric = json_pack("{ss}", "scope", q->of != NODE ? "job" : alone ? "node" : "shared");
        JT_SORT(g->lines, g->count, by_host);
        json_object_update_new(metric, jt_lines_document(g->grid, g->lines, g->count, q->scale));
        json_object_set_new(metrics, q->key, metric);
    }
    for (size_t i = 0; i < g->count; i++) {
        free(g->lines[i].address);
        free(g->lines[i].cells);
    }
    free(g->lines);
}

json_t *jt_series_metrics(const struct jt_grid *grid, const struct jt_slices *slices)
{
    struct jt_grid_cell *room = jt_alloc(grid->count, sizeof *room);
    struct gathering all[JT_COUNT(quantities)];
    bool alone = true;
    for (size_t q = 0; q < JT_COUNT(quantities); q++)
        all[q] = (struct gathering){ grid, &quantities[q], .column = room };
    for (size_t i = 0; i < slices->count;) {
        struct jt_slices rest = { slices->items + i, slices->count - i };
        struct jt_slices here = jt_slices_of_host(&rest, rest.items[0].observation->subject.host);
        alone &= add_host(all, &here);
        i += here.count;
    }
    json_t *metrics = json_object();
    for (size_t q = 0; q < JT_COUNT(quantities); q++)
        add_metric(metrics, &all[q], alone);
    free(room);
    return metrics;
}

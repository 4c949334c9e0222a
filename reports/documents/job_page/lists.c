/* The job's runs, nodes, GPUs, ranks and steps: a few lines of them for the screen, and tables of them all. */
#include "reports/documents/job_page/parts.h"

enum { LISTED_MAX = 4 };

static const struct jt_list_column run_headings[] = {
    { "Job", "job_id" },
    { "State", "state" },
    { "Start", "start", JT_CELL_TIME },
    { "Elapsed", "elapsed_seconds", JT_CELL_SECONDS },
    { "Cores", "allocated.cores", JT_CELL_NUMBER },
    { "CPU", "cpu.efficiency", JT_CELL_PERCENT },
    { "GPU", "gpu.utilization", JT_CELL_PERCENT },
    { "Memory peak", "memory.peak_bytes", JT_CELL_SIZE },
    { "Charged h", "charge.charged_hours", JT_CELL_NUMBER },
    { 0 },
}, node_headings[] = {
    { "Node", "host" },
    { "Cores", "allocated.cores", JT_CELL_NUMBER },
    { "CPU", "cpu.efficiency", JT_CELL_PERCENT },
    { "GPU", "gpu.utilization", JT_CELL_PERCENT },
    { "Memory peak", "memory.peak_bytes", JT_CELL_SIZE },
    { "Read", "io.read_bytes", JT_CELL_SIZE },
    { "Written", "io.write_bytes", JT_CELL_SIZE },
    { "Energy", "energy.joules", JT_CELL_JOULES },
    { "Sampled", "coverage", JT_CELL_PERCENT },
    { 0 },
}, device_headings[] = {
    { "Node", "host" },
    { "Type", "type", JT_CELL_NAME },
    { "Address", "address" },
    { "GPU", "index", JT_CELL_NUMBER },
    { "Utilization", "utilization", JT_CELL_PERCENT },
    { "Memory peak", "memory_peak_bytes", JT_CELL_SIZE },
    { "Energy", "joules", JT_CELL_JOULES },
    { 0 },
}, rank_headings[] = {
    { "Node", "host" },
    { "Rank", "rank", JT_CELL_NUMBER },
    { "CPU time", "cpu_seconds", JT_CELL_SECONDS },
    { "Memory peak", "memory_peak_bytes", JT_CELL_SIZE },
    { "Exit code", "exit_code", JT_CELL_NUMBER },
    { 0 },
}, step_headings[] = {
    { "Step", "name" },
    { "CPU time", "cpu_seconds", JT_CELL_SECONDS },
    { "Memory peak", "memory_peak_bytes", JT_CELL_SIZE },
    { "Killed for memory", "oom_kills", JT_CELL_NUMBER },
    { 0 },
};

/* What each node lists at path, as one list whose items name their host. */
static json_t *of_all_nodes(const json_t *nodes, const char *path)
{
    json_t *all = json_array();
    for (size_t n = 0; n < json_array_size(nodes); n++) {
        const json_t *node = json_array_get(nodes, n), *items = jt_json_at(node, path);
        for (size_t i = 0; i < json_array_size(items); i++) {
            json_t *item = json_copy(json_array_get(items, i));
            json_object_set(item, "host", json_object_get(node, "host"));
            json_array_append_new(all, item);
        }
    }
    return all;
}

static void add_table(struct jt_page *page, const char *title, const struct jt_list_column *headings,
                      const json_t *rows, size_t least)
{
    if (json_array_size(rows) >= least)
        jt_page_add_table(page, jt_page_say(page, "%s (%zu)", title, json_array_size(rows)), headings, rows);
}

void jt_job_add_tables(struct jt_page *page, const json_t *job)
{
    const json_t *nodes = jt_json_at(job, "nodes");
    add_table(page, "Runs", run_headings, jt_json_at(job, "runs"), 2);
    if (jt_job_is_array(job))
        return;
    json_t *devices = of_all_nodes(nodes, "gpu.devices"), *ranks = of_all_nodes(nodes, "ranks");
    if (jt_number_at(job, "coverage") > 0)
        add_table(page, "Nodes", node_headings, nodes, 2);
    add_table(page, "GPUs", device_headings, devices, 1);
    add_table(page, "Ranks", rank_headings, ranks, 2);
    add_table(page, "Steps", step_headings, jt_json_at(job, "steps"), 1);
    json_decref(devices);
    json_decref(ranks);
}

static const char *use_of(struct jt_page *page, const json_t *json)
{
    bool gpu = has(json, "gpu.utilization");
    if (!has(json, "cpu.used_seconds"))
        return "not measured";
    return jt_page_say(page, "CPU %s, memory %s%s%s", PERCENT(json, "cpu.efficiency"),
                       SIZE(json, "memory.peak_bytes"), gpu ? ", GPU " : "",
                       gpu ? PERCENT(json, "gpu.utilization") : "");
}

static void add_brief_runs(struct jt_page *page, const json_t *runs)
{
    size_t count = json_array_size(runs), first = count > LISTED_MAX ? count - LISTED_MAX + 1 : 0;
    if (first)
        jt_page_add(page, JT_BLOCK_FACT, "Runs",
                    jt_page_say(page, "%zu earlier; --format json lists them all", first));
    for (size_t i = first; i < count; i++) {
        const json_t *run = json_array_get(runs, i);
        const char *state = jt_text_at(run, "state");
        jt_page_add(page, JT_BLOCK_FACT, i ? NULL : "Runs",
                    jt_page_say(page, "%s: %s, %s, %s", jt_text_at(run, "job_id"), state ? state : "ended",
                                SECONDS(run, "elapsed_seconds"), use_of(page, run)));
    }
}

/* Of many nodes, the least and the most busy say more than the first few. */
static void add_extremes(struct jt_page *page, const json_t *nodes, const char *path)
{
    const json_t *least = NULL, *most = NULL;
    for (size_t i = 0; i < json_array_size(nodes); i++) {
        const json_t *node = json_array_get(nodes, i);
        if (has(node, path) && !(jt_number_at(least, path) <= jt_number_at(node, path)))
            least = node;
        if (has(node, path) && !(jt_number_at(most, path) > jt_number_at(node, path)))
            most = node;
    }
    for (int i = 0; least && i < 1 + (least != most); i++) {
        const json_t *node = i ? most : least;
        jt_page_add(page, JT_BLOCK_FACT, i ? NULL : "Nodes",
                    jt_page_say(page, "%s: %s (%s busy of %zu)", jt_text_at(node, "host"), use_of(page, node),
                                i ? "most" : "least", json_array_size(nodes)));
    }
}

void jt_job_add_brief_lists(struct jt_page *page, const json_t *job)
{
    const json_t *nodes = jt_json_at(job, "nodes"), *runs = jt_json_at(job, "runs");
    size_t count = jt_number_at(job, "coverage") > 0 ? json_array_size(nodes) : 0;
    if (json_array_size(runs) > 1)
        add_brief_runs(page, runs);
    else if (count > LISTED_MAX)
        add_extremes(page, nodes, has(job, "gpu.utilization") ? "gpu.utilization" : "cpu.efficiency");
    else
        for (size_t i = 0; count > 1 && i < count; i++) {
            const json_t *node = json_array_get(nodes, i);
            jt_page_add(page, JT_BLOCK_FACT, i ? NULL : "Nodes",
                        jt_page_say(page, "%s: %s", jt_text_at(node, "host"), use_of(page, node)));
        }
}

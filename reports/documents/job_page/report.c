#include "reports/documents/job_page/report.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "lib/base/cleanup.h"
#include "lib/base/log.h"
#include "lib/base/text.h"
#include "model/run/states.h"
#include "reports/documents/job_page/parts.h"
#include "reports/render/formats.h"

enum { SPARK_POINTS = 160, LISTED_MAX = 4, NAMED_MAX = 5 };
/* A chart leaves out a request that is this many times every task's use, since it would flatten them. */
enum { FAR_ABOVE = 8 };

static const struct jt_list_column run_headings[] = {
    { "Job", "job_id" },
    { "State", "state" },
    { "Start", "start", JT_CELL_TIME },
    { "Elapsed", "elapsed_seconds", JT_CELL_SECONDS },
    { "Cores", "allocated.cores", JT_CELL_NUMBER },
    { "CPU", "cpu.efficiency", JT_CELL_PERCENT },
    { "GPU", "gpu.utilization", JT_CELL_PERCENT },
    { "Memory peak", "memory.peak_bytes", JT_CELL_SIZE },
    { "Memory at least", "memory.lower_bound_bytes", JT_CELL_SIZE },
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
    { "Last sample", "last_sample", JT_CELL_TIME },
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
}, apu_headings[] = {
    { "Node", "host" },
    { "Type", "type", JT_CELL_NAME },
    { "Address", "address" },
    { "GPU", "index", JT_CELL_NUMBER },
    { "GPU utilization", "utilization", JT_CELL_PERCENT },
    { "GPU allocations", "memory_peak_bytes", JT_CELL_SIZE },
    { "APU energy", "joules", JT_CELL_JOULES },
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

static void add_tables(struct jt_page *page, const json_t *job)
{
    const json_t *nodes = jt_json_at(job, "nodes");
    add_table(page, "Runs", run_headings, jt_json_at(job, "runs"), 2);
    if (jt_job_is_array(job))
        return;
    json_auto_t *devices = of_all_nodes(nodes, "gpu.devices");
    json_auto_t *ranks = of_all_nodes(nodes, "ranks");
    if (jt_number_at(job, "coverage") > 0)
        add_table(page, "Nodes", node_headings, nodes, 2);
    if (jt_job_is_on_apu(job))
        add_table(page, "APUs", apu_headings, devices, 1);
    else
        add_table(page, "GPUs", device_headings, devices, 1);
    add_table(page, "Ranks", rank_headings, ranks, 2);
    add_table(page, "Steps", step_headings, jt_json_at(job, "steps"), 1);
}

static const char *use_of(struct jt_page *page, const json_t *json)
{
    bool gpu = has(json, "gpu.utilization");
    if (!has(json, "cpu.used_seconds"))
        return "not measured";
    const char *bounds = has(json, "memory.peak_bytes") ? NULL : jt_memory_bounds(page, jt_json_at(json, "memory"));
    return jt_page_say(page, "CPU %s, memory %s%s%s", PERCENT(json, "cpu.efficiency"),
                       bounds ? bounds : SIZE(json, "memory.peak_bytes"), gpu ? ", GPU " : "",
                       gpu ? PERCENT(json, "gpu.utilization") : "");
}

static void add_brief_runs(struct jt_page *page, const json_t *runs)
{
    size_t count = json_array_size(runs), first = count > LISTED_MAX ? count - LISTED_MAX + 1 : 0;
    if (first)
        ADD_FACT(page, "Runs", "%zu earlier; --format json lists them all", first);
    for (size_t i = first; i < count; i++) {
        const json_t *run = json_array_get(runs, i);
        const char *state = jt_text_at(run, "state");
        ADD_FACT(page, i ? NULL : "Runs", "%s: %s, %s, %s", jt_text_at(run, "job_id"), state ? state : "ended",
                 SECONDS(run, "elapsed_seconds"), use_of(page, run));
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
    if (!least)
        return;
    const char *format = "%s: %s (%s busy of %zu)";
    size_t count = json_array_size(nodes);
    ADD_FACT(page, "Nodes", format, jt_text_at(least, "host"), use_of(page, least), "least", count);
    if (most != least)
        ADD_FACT(page, NULL, format, jt_text_at(most, "host"), use_of(page, most), "most", count);
}

static void add_brief_lists(struct jt_page *page, const json_t *job)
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
            ADD_FACT(page, i ? NULL : "Nodes", "%s: %s", jt_text_at(node, "host"), use_of(page, node));
        }
}

static void add_spread(struct jt_page *page, const char *label, const json_t *spread, enum jt_cell_kind kind)
{
    if (has(spread, "median"))
        ADD_FACT(page, NULL, "%s from %s to %s, median %s", label, jt_figure(spread, "min", kind).text,
                 jt_figure(spread, "max", kind).text, jt_figure(spread, "median", kind).text);
}

static void add_tasks(struct jt_page *page, const char *label, const json_t *tasks)
{
    jt_auto(jt_buffer) text = { 0 };
    for (size_t i = 0; i < json_array_size(tasks) && i < NAMED_MAX; i++) {
        const json_t *task = json_array_get(tasks, i);
        const char *id = json_is_string(task) ? json_string_value(task) : jt_text_at(task, "job_id");
        jt_buffer_printf(&text, "%s%s", i ? ", " : "", id ? id : "-");
    }
    if (text.size)
        ADD_FACT(page, label, "%s%s", text.data, json_array_size(tasks) > NAMED_MAX ? " and more" : "");
}

/* The array's "failed" lists every unsuccessful task. The state of a task's last run tells which timed out. */
static void add_unsuccessful_tasks(struct jt_page *page, const json_t *job)
{
    json_auto_t *states = json_object();
    json_auto_t *failed = json_array();
    json_auto_t *timed_out = json_array();
    size_t i;
    json_t *item;
    json_array_foreach (jt_json_at(job, "runs"), i, item)
        json_object_set(states, jt_text_at(item, "job_id"), json_object_get(item, "state"));
    json_array_foreach (jt_json_at(job, "array.failed"), i, item) {
        const char *state = json_string_value(json_object_get(states, json_string_value(item)));
        json_array_append(jt_state_is(state, JT_STATE_TIMED_OUT) ? timed_out : failed, item);
    }
    add_tasks(page, "Failed", failed);
    add_tasks(page, "Timeout", timed_out);
}

static void add_array(struct jt_page *page, const json_t *job)
{
    const json_t *array = jt_json_at(job, "array");
    ADD_FACT(page, "Tasks", "%s", NUMBER(array, "tasks"));
    add_spread(page, "time", jt_json_at(array, "elapsed_seconds"), JT_CELL_SECONDS);
    add_spread(page, "CPU", jt_json_at(array, "cpu_efficiency"), JT_CELL_PERCENT);
    add_spread(page, "memory", jt_json_at(array, "memory_peak_bytes"), JT_CELL_SIZE);
    add_unsuccessful_tasks(page, job);
    add_tasks(page, "Slowest", jt_json_at(array, "slowest"));
    if (jt_text_at(array, "request") && !jt_text_at(job, "request"))
        jt_page_add(page, JT_BLOCK_FACT, "Request", "This fits every task:")->code =
            jt_page_lines(page, jt_text_at(array, "request"));
}

/* The number in 123_4 or 123[4].server. */
static double index_of(const json_t *run)
{
    const char *id = jt_text_at(run, "job_id"), *mark = strpbrk(id, "_[");
    return mark ? (double)strtoul(mark + 1, NULL, 10) : 0;
}

static void add_chart(struct jt_page *page, const json_t *job, const char *title, const char *path,
                      struct jt_axis y, const char *limit_path)
{
    const json_t *runs = jt_json_at(job, "runs");
    size_t count = json_array_size(runs);
    double *xs = jt_page_alloc(page, 3 * count, sizeof *xs), *completed = xs + count, *others = completed + count;
    double highest = 0, limit = limit_path ? jt_number_at(job, limit_path) : NAN;
    bool any = false, any_other = false;
    for (size_t i = 0; i < count; i++) {
        const json_t *run = json_array_get(runs, i);
        bool done = jt_text_equal(jt_text_at(run, "state"), "completed");
        xs[i] = index_of(run);
        completed[i] = done ? jt_number_at(run, path) : NAN;
        others[i] = done ? NAN : jt_number_at(run, path);
        highest = fmax(highest, jt_number_at(run, path));
        any |= has(run, path);
        any_other |= !isnan(others[i]);
    }
    if (!any)
        return;
    struct jt_trace *traces = jt_page_alloc(page, 2, sizeof *traces);
    traces[0] = (struct jt_trace){ "completed", completed };
    traces[1] = (struct jt_trace){ "not completed", others };
    jt_page_add(page, JT_BLOCK_CHART, title, NULL)->chart =
        (struct jt_chart){ JT_CHART_XY,
                           { "task number", JT_UNIT_NUMBER, 4 },
                           y,
                           count,
                           .xs = xs,
                           .traces = traces,
                           .trace_count = any_other ? 2 : 1,
                           .limit = limit,
                           .limit_name = limit <= FAR_ABOVE * highest ? "requested" : NULL };
}

static void add_array_charts(struct jt_page *page, const json_t *job)
{
    add_chart(page, job, "Run time by task", "elapsed_seconds", (struct jt_axis){ "elapsed", JT_UNIT_SECONDS },
              "time_limit_seconds");
    add_chart(page, job, "Memory by task", "memory.peak_bytes", (struct jt_axis){ "peak", JT_UNIT_BYTES },
              "allocated.memory_bytes");
    add_chart(page, job, "CPU by task", "cpu.efficiency", (struct jt_axis){ "efficiency", JT_UNIT_RATIO, 1 }, NULL);
    add_chart(page, job, "GPU by task", "gpu.utilization", (struct jt_axis){ "utilization", JT_UNIT_RATIO, 1 },
              NULL);
}

static void add_heading(struct jt_page *page, const char *text)
{
    jt_page_add(page, JT_BLOCK_HEADING, NULL, text);
}

static void add_over_time(struct jt_page *page, const json_t *job, struct jt_samples samples)
{
    struct jt_error err;
    json_auto_t *series = jt_series_document(job, samples, JT_SERIES_POINTS, &err);
    if (series) {
        jt_job_add_charts(page, job, series);
    } else if (err.errnum != ERESTART) { /* after that one, a server makes the page again */
        jt_wrap(&err, "job %s has no charts", jt_text_at(job, "job_id"));
        jt_log_error(&err);
        ADD_NOTE(page, "There are no charts, because the job's samples could not be read.");
    }
}

void jt_job_page(struct jt_page *page, const json_t *job, struct jt_samples samples)
{
    page->title = jt_page_say(page, "Job %s", jt_job_name(page, job));
    page->subtitle = jt_job_outcome(page, job);
    jt_job_add_lead(page, job);
    jt_job_add_use(page, job, NULL);
    jt_job_add_facts(page, job);
    jt_job_add_charge(page, job);
    jt_job_add_notes(page, job);
    if (json_array_size(jt_json_at(job, "findings")))
        add_heading(page, "Findings");
    jt_job_add_findings(page, job);
    if (jt_job_is_array(job)) {
        add_heading(page, "The array");
        add_array(page, job);
        add_array_charts(page, job);
    } else if (jt_text_at(job, "start")) {
        add_over_time(page, job, samples);
    }
    size_t before = page->count;
    add_heading(page, "In detail");
    jt_job_add_program_chart(page, job);
    add_tables(page, job);
    if (page->count == before + 1)
        page->count = before;
}

void jt_job_brief(struct jt_page *page, const json_t *job, const struct jt_samples *samples)
{
    struct jt_error ignored; /* the text is complete without sparklines */
    json_auto_t *series = NULL;
    if (samples && json_array_size(jt_json_at(job, "runs")) == 1)
        series = jt_series_document(job, *samples, SPARK_POINTS, &ignored);
    jt_job_add_lead(page, job);
    add_heading(page, NULL);
    ADD_FACT(page, "Job", "%s, %s", jt_job_name(page, job), jt_job_outcome(page, job));
    jt_job_add_facts(page, job);
    jt_job_add_use(page, job, jt_json_at(json_array_get(jt_json_at(series, "runs"), 0), "metrics"));
    if (jt_job_is_array(job))
        add_array(page, job);
    else
        add_brief_lists(page, job);
    jt_job_add_charge(page, job);
    jt_job_add_notes(page, job);
    if (json_array_size(jt_json_at(job, "findings")))
        add_heading(page, NULL);
    jt_job_add_findings(page, job);
}

char *jt_job_text(const json_t *job)
{
    jt_auto(jt_page) page = { 0 };
    struct jt_buffer out = { 0 };
    jt_job_brief(&page, job, NULL);
    jt_page_write_text(&page, false, &out);
    return jt_buffer_take(&out);
}

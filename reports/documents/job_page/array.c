/* An array: the spread over its tasks, those that failed or were slowest, and one request for them all. */
#include <stdlib.h>
#include <string.h>

#include "lib/base/buffer.h"
#include "lib/base/text.h"
#include "model/run/states.h"
#include "reports/documents/job_page/parts.h"

enum { NAMED_MAX = 5, FAR_ABOVE = 8 /* a request this much above every task would flatten their spread */ };

bool jt_job_is_array(const json_t *job)
{
    return json_is_object(jt_json_at(job, "array"));
}

static void add_spread(struct jt_page *page, const char *label, const json_t *spread, enum jt_cell_kind kind)
{
    if (has(spread, "median"))
        jt_page_add(page, JT_BLOCK_FACT, NULL,
                    jt_page_say(page, "%s from %s to %s, median %s", label, jt_figure(spread, "min", kind).text,
                                jt_figure(spread, "max", kind).text, jt_figure(spread, "median", kind).text));
}

static void add_tasks(struct jt_page *page, const char *label, const json_t *tasks)
{
    struct jt_buffer text = { 0 };
    for (size_t i = 0; i < json_array_size(tasks) && i < NAMED_MAX; i++) {
        const json_t *task = json_array_get(tasks, i);
        const char *id = json_is_string(task) ? json_string_value(task) : jt_text_at(task, "job_id");
        jt_buffer_printf(&text, "%s%s", i ? ", " : "", id ? id : "-");
    }
    if (text.size)
        jt_page_add(page, JT_BLOCK_FACT, label,
                    jt_page_say(page, "%s%s", text.data, json_array_size(tasks) > NAMED_MAX ? " and more" : ""));
    jt_buffer_free(&text);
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
        json_array_append(jt_state_is_timed_out(state) ? timed_out : failed, item);
    }
    add_tasks(page, "Failed", failed);
    add_tasks(page, "Timeout", timed_out);
}

void jt_job_add_array(struct jt_page *page, const json_t *job)
{
    const json_t *array = jt_json_at(job, "array");
    jt_page_add(page, JT_BLOCK_FACT, "Tasks", jt_page_say(page, "%s", NUMBER(array, "tasks")));
    add_spread(page, "time", jt_json_at(array, "elapsed_seconds"), JT_CELL_SECONDS);
    add_spread(page, "CPU", jt_json_at(array, "cpu_efficiency"), JT_CELL_PERCENT);
    add_spread(page, "memory", jt_json_at(array, "memory_peak_bytes"), JT_CELL_SIZE);
    add_unsuccessful_tasks(page, job);
    add_tasks(page, "Slowest", jt_json_at(array, "slowest"));
    if (jt_text_at(array, "request"))
        jt_page_add(page, JT_BLOCK_FACT, "Request", jt_page_say(page, "%s", jt_text_at(array, "request")));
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

void jt_job_add_array_charts(struct jt_page *page, const json_t *job)
{
    add_chart(page, job, "Run time by task", "elapsed_seconds", (struct jt_axis){ "elapsed", JT_UNIT_SECONDS },
              "time_limit_seconds");
    add_chart(page, job, "Memory by task", "memory.peak_bytes", (struct jt_axis){ "peak", JT_UNIT_BYTES },
              "allocated.memory_bytes");
    add_chart(page, job, "CPU by task", "cpu.efficiency", (struct jt_axis){ "efficiency", JT_UNIT_RATIO, 1 }, NULL);
    add_chart(page, job, "GPU by task", "gpu.utilization", (struct jt_axis){ "utilization", JT_UNIT_RATIO, 1 },
              NULL);
}

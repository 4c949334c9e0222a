/* Lists as aligned tables, through libsmartcols. */
#include <glib.h>
#include <stdlib.h>

#include "lib/base/buffer.h"
#include "lib/base/memory.h"
#include "lib/base/text.h"
#include "reports/questions/text.h"
#include "reports/render/cells.h"
#include "reports/render/table.h"
#include "reports/render/values.h"

char *jt_jobs_text(const json_t *page)
{
    char *table = jt_table_or(jt_job_headings, jt_json_at(page, "jobs"), "No jobs match.");
    const char *cursor = jt_text_at(page, "next_cursor");
    char *text = cursor ? jt_format("%s\nThere are more. Add: --cursor %s\n", table, cursor) : jt_strdup(table);
    free(table);
    return text;
}

char *jt_usage_text(const json_t *usage)
{
    static const struct jt_list_column figures[] = {
        { "RUNS", "runs", JT_CELL_NUMBER },
        { "CORE H", "core_hours", JT_CELL_NUMBER },
        { "CHARGED H", "charged_hours", JT_CELL_NUMBER },
        { "WASTED H", "wasted_hours", JT_CELL_NUMBER },
        { "FAILED H", "failed_hours", JT_CELL_NUMBER },
        { "TIMEOUT H", "timeout_hours", JT_CELL_NUMBER },
        { "MEAN WAIT", "mean_wait_seconds", JT_CELL_SECONDS },
        { "CPU", "cpu_efficiency", JT_CELL_PERCENT },
        { "MEM", "memory_efficiency", JT_CELL_PERCENT },
        { "GPU", "gpu_utilization", JT_CELL_PERCENT },
        { "MEASURED", "coverage", JT_CELL_PERCENT },
        { 0 },
    };
    const json_t *by = jt_json_at(usage, "by");
    size_t keys = json_array_size(by);
    struct jt_list_column *headings = jt_alloc(keys + JT_COUNT(figures), sizeof *headings);
    json_t *rows = json_copy(json_object_get(usage, "rows")), *total = json_copy(json_object_get(usage, "total"));
    for (size_t k = 0; k < keys; k++) {
        const char *key = json_string_value(json_array_get(by, k));
        headings[k] = (struct jt_list_column){ g_ascii_strup(key, -1), key };
        json_object_set_new(total, key, json_string(k ? "" : "TOTAL"));
    }
    for (size_t i = 0; i < JT_COUNT(figures); i++)
        headings[keys + i] = figures[i];
    json_array_append_new(rows, total);

    struct jt_buffer out = { 0 };
    jt_table_add(&out, headings, rows);
    if (jt_number_at(usage, "running.core_hours") > 0)
        jt_buffer_printf(&out, "\nNot included: about %s charged hours of runs that are not final yet.\n",
                         jt_figure(usage, "running.charged_hours", JT_CELL_NUMBER).text);
    for (size_t k = 0; k < keys; k++)
        g_free((char *)headings[k].title);
    free(headings);
    json_decref(rows);
    return jt_buffer_take(&out);
}

/* What does not fit a column of numbers, in words. */
static json_t *describe_class(const json_t *class)
{
    struct jt_buffer text = { 0 };
    const char *key;
    json_t *value;
    size_t i;
    json_object_foreach (json_object_get(class, "match"), key, value)
        jt_buffer_printf(&text, "%s%s %s", text.size ? ", or " : "", key, json_string_value(value));
    if (jt_text_at(class, "cluster"))
        jt_buffer_printf(&text, "; only on %s", jt_text_at(class, "cluster"));
    json_array_foreach (json_object_get(class, "free_states"), i, value)
        jt_buffer_printf(&text, "%s%s", i ? ", " : "; free if ", json_string_value(value));
    if (json_is_true(json_object_get(class, "built_in")))
        jt_buffer_puts(&text, " (built in)");
    json_t *row = json_deep_copy(class);
    json_object_set_new(row, "applies", json_string(text.data));
    jt_buffer_free(&text);
    return row;
}

static void add_version(struct jt_buffer *out, const json_t *version)
{
    jt_buffer_printf(out, "version %s, for runs that start %s%s",
                     jt_figure(version, "version", JT_CELL_NUMBER).text,
                     jt_text_at(version, "valid_from") ? "from " : "at any time",
                     jt_text_at(version, "valid_from") ? jt_figure(version, "valid_from", JT_CELL_TIME).text : "");
}

char *jt_rates_text(const json_t *rates)
{
    static const struct jt_list_column headings[] = {
        { "CLASS", "class" },
        { "WEIGHT", "weight", JT_CELL_NUMBER },
        { "GPU WEIGHT", "gpu_weight", JT_CELL_NUMBER },
        { "THREADS/CORE", "threads_per_core", JT_CELL_NUMBER },
        { "BASIS", "basis" },
        { "APPLIES TO", "applies" },
        { 0 },
    };
    struct jt_buffer out = { 0 };
    json_t *rows = json_array(), *item;
    size_t i;
    json_array_foreach (json_object_get(rates, "classes"), i, item)
        json_array_append_new(rows, describe_class(item));
    jt_buffer_puts(&out, "In force: ");
    add_version(&out, rates);
    jt_buffer_puts(&out, ". The first matching class wins.\n\n");
    jt_table_add(&out, headings, rows);
    json_array_foreach (json_object_get(rates, "versions"), i, item)
        if (i && jt_number_at(item, "version") != jt_number_at(rates, "version")) {
            jt_buffer_puts(&out, "\nAlso stored: ");
            add_version(&out, item);
            jt_buffer_puts(&out, ".\n");
        }
    json_decref(rows);
    return jt_buffer_take(&out);
}

#include "reports/render/csv.h"

#include <stdlib.h>
#include <string.h>

#include "lib/base/buffer.h"
#include "lib/base/memory.h"
#include "lib/base/text.h"
#include "reports/render/values.h"

static void add_text(struct jt_buffer *out, const char *text)
{
    char *safe = jt_text_printable(text);
    /* A spreadsheet would run a cell that starts like a formula; after an apostrophe it is text. */
    const char *first = safe + strspn(safe, " ");
    bool formula = *first && strchr("=+-@", *first), quoted = formula || strpbrk(safe, ",;\"");
    jt_buffer_puts(out, formula ? "\"'" : quoted ? "\"" : "");
    for (const char *c = safe; *c; c++)
        jt_buffer_add(out, *c == '"' ? "\"\"" : c, *c == '"' ? 2 : 1);
    jt_buffer_puts(out, quoted ? "\"" : "");
    free(safe);
}

static void add_cell(struct jt_buffer *out, const json_t *value)
{
    if (json_is_string(value))
        add_text(out, json_string_value(value));
    else if (json_is_integer(value))
        jt_buffer_printf(out, "%" JSON_INTEGER_FORMAT, json_integer_value(value));
    else if (json_is_real(value))
        jt_buffer_printf(out, "%.15g", json_real_value(value));
    else if (json_is_boolean(value))
        jt_buffer_puts(out, json_is_true(value) ? "true" : "false");
    if (!json_array_size(value))
        return;
    struct jt_buffer words = { 0 };
    for (size_t i = 0; i < json_array_size(value); i++) { /* names, or findings */
        const json_t *item = json_array_get(value, i);
        jt_buffer_printf(&words, "%s%s", i ? " " : "",
                         json_is_string(item) ? json_string_value(item) : jt_text_at(item, "id"));
    }
    add_text(out, words.data);
    jt_buffer_free(&words);
}

/* Frees columns. */
static char *table_of(struct jt_strings *columns, const json_t *rows)
{
    struct jt_buffer out = { 0 };
    char *header = jt_strings_join(columns, ",");
    jt_buffer_printf(&out, "%s\r\n", header);
    for (size_t r = 0; r < json_array_size(rows); r++)
        for (size_t c = 0; c < columns->count; c++) {
            add_cell(&out, jt_json_at(json_array_get(rows, r), columns->items[c]));
            jt_buffer_puts(&out, c + 1 < columns->count ? "," : "\r\n");
        }
    free(header);
    jt_strings_free(columns);
    return jt_buffer_take(&out);
}

char *jt_csv_of(const char *keys, const json_t *rows)
{
    struct jt_strings columns = { 0 };
    jt_strings_split(&columns, keys, " ");
    return table_of(&columns, rows);
}

static void add_keys(json_t *keys, const char *prefix, const json_t *row)
{
    const char *key;
    json_t *value;
    json_object_foreach ((json_t *)row, key, value) {
        char *path = jt_format("%s%s%s", prefix, key, json_is_object(value) ? "." : "");
        if (json_is_object(value))
            add_keys(keys, path, value);
        else
            json_object_set(keys, path, json_null());
        free(path);
    }
}

char *jt_csv_of_all(const json_t *rows)
{
    struct jt_strings columns = { 0 };
    json_t *keys = json_object(), *unused;
    const char *key;
    for (size_t i = 0; i < json_array_size(rows); i++)
        add_keys(keys, "", json_array_get(rows, i));
    json_object_foreach (keys, key, unused)
        jt_strings_push(&columns, jt_strdup(key));
    json_decref(keys);
    return table_of(&columns, rows);
}

char *jt_jobs_csv(const json_t *page)
{
    return jt_csv_of(
        "cluster job_id name user account partition origin provisional state exit_code submit start end "
        "elapsed_seconds time_limit_seconds allocated.nodes allocated.cpus allocated.cores allocated.gpus "
        "allocated.memory_bytes charge.class charge.weight charge.core_hours charge.charged_hours "
        "cpu.used_seconds cpu.efficiency memory.peak_bytes memory.efficiency gpu.utilization "
        "io.read_bytes io.write_bytes energy.joules coverage findings",
        jt_json_at(page, "jobs"));
}

char *jt_usage_csv(const json_t *usage)
{
    struct jt_strings columns = { 0 };
    const char *key;
    json_t *value;
    size_t i;
    json_array_foreach (json_object_get(usage, "by"), i, value)
        jt_strings_push(&columns, jt_strdup(json_string_value(value)));
    json_object_foreach (json_object_get(usage, "total"), key, value)
        jt_strings_push(&columns, jt_strdup(key));
    return table_of(&columns, jt_json_at(usage, "rows"));
}

#include "reports/questions/export/export.h"

#include <errno.h>
#include <strings.h>

#include "lib/base/memory.h"
#include "lib/db/site.h"
#include "model/run/run_row.h"
#include "reports/questions/export/exporting.h"

extern const char jt_sql_export_chosen[], jt_sql_export_runs[], jt_sql_export_runs_with_nodes[];

static const struct jt_export_format formats[] = {
    { "jsonl", jt_write_jsonl },
    { "xdmod", jt_write_xdmod },
    { "js1", jt_write_js1 },
};

const struct jt_export_format *jt_export_format(const char *name, struct jt_error *err)
{
    for (size_t i = 0; i < JT_COUNT(formats); i++)
        if (strcasecmp(name, formats[i].name) == 0)
            return &formats[i];
    jt_fail(err, EINVAL, "there is no export format \"%.40s\"", name);
    jt_hint(err, "Use jsonl, xdmod or js1.");
    return NULL;
}

struct jt_result *jt_exporting_cursor(struct jt_exporting *exporting, const char *sql)
{
    g_autofree char *query = jt_format("%s%s", jt_sql_export_chosen, sql);
    return jt_db_cursor(exporting->db, query, exporting->choice);
}

int jt_exporting_runs(struct jt_exporting *exporting, bool with_nodes, jt_run_exporter *write, struct jt_error *err)
{
    g_autoptr(jt_result) result =
        jt_exporting_cursor(exporting, with_nodes ? jt_sql_export_runs_with_nodes : jt_sql_export_runs);
    struct jt_run_row row = { 0 };
    while (jt_result_next(result, jt_run_row_pieces, &row)) {
        struct jt_runs runs = { 0 };
        bool failed = jt_runs_add_row(&runs, &row, err) < 0 || write(exporting, runs.items, err) < 0;
        jt_runs_free(&runs);
        if (failed)
            return -1;
    }
    return jt_result_end(result, err);
}

int jt_exporting_send(struct jt_exporting *exporting, struct jt_buffer *line, struct jt_error *err)
{
    jt_buffer_puts(line, "\n");
    exporting->lines++;
    int result = exporting->sink->write(exporting->sink->context, line->data, line->size, err);
    jt_buffer_free(line);
    return result;
}

void jt_exporting_field(struct jt_buffer *line, const char *text)
{
    g_autofree char *safe = jt_text_printable(text ? text : "");
    for (const char *at = safe; *at; at++)
        if (*at == '|')
            jt_buffer_puts(line, "\\x7c");
        else
            jt_buffer_add(line, at, 1);
    jt_buffer_puts(line, "|");
}

static int64_t export_in_zone(const struct jt_export_format *format, const struct jt_query *q,
                              const struct jt_sink *sink, struct jt_error *err)
{
    struct jt_filter f;
    if (jt_filter_read(&f, q->parameters, q->zone, err) < 0)
        return -1;
    struct jt_exporting exporting = {
        .db = q->db,
        .sink = sink,
        .timezone = g_time_zone_get_identifier(q->zone),
        .choice = JT_PARAMS(JT_CHOICE(q, &f, f.from_time.text, f.to_time.text)),
        .whole = true,
    };
    for (int i = 0; i < exporting.choice.count; i++)
        exporting.whole &= !exporting.choice.values[i];
    return format->write(&exporting, err) < 0 ? -1 : exporting.left_out;
}

int64_t jt_export(const struct jt_export_format *format, struct jt_db *db, const struct jt_viewer *viewer,
                  const json_t *parameters, const struct jt_sink *sink, struct jt_error *err)
{
    /* Every cursor is read to its end, so the plan that is quickest overall is wanted. */
    if (jt_db_script(db, "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SET LOCAL cursor_tuple_fraction = 1",
                     err) < 0)
        return jt_db_end(db, -1, err);
    g_autoptr(GTimeZone) zone = jt_site_zone(db, err);
    struct jt_query query = { .db = db, .viewer = viewer, .parameters = parameters, .zone = zone };
    int64_t left_out = zone ? export_in_zone(format, &query, sink, err) : -1;
    return jt_db_end(db, left_out < 0 ? -1 : 0, err) < 0 ? -1 : left_out;
}

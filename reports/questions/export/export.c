#include "reports/questions/export/export.h"

#include "lib/base/memory.h"
#include "lib/db/site.h"
#include "model/run/run_row.h"

extern const char jt_sql_export_chosen[], jt_sql_export_runs[], jt_sql_export_runs_with_nodes[];

struct jt_result *jt_exporting_cursor(struct jt_exporting *exporting, const char *sql)
{
    g_autofree char *query = jt_format("%s%s", jt_sql_export_chosen, sql);
    return jt_db_cursor(exporting->db, query, exporting->choice);
}

/* Visits the chosen runs that a scheduler ran and that have ended, the earliest end first. */
static int write_runs(struct jt_exporting *exporting, bool with_nodes, jt_run_exporter *write, struct jt_error *err)
{
    g_autoptr(jt_result) result =
        jt_exporting_cursor(exporting, with_nodes ? jt_sql_export_runs_with_nodes : jt_sql_export_runs);
    struct jt_run_row row = { 0 };
    while (jt_result_next(result, jt_run_row_pieces, &row)) {
        jt_auto(jt_runs) runs = { 0 };
        if (jt_runs_add_row(&runs, &row, err) < 0 || write(exporting, runs.items, err) < 0)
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
    g_autoptr(GString) field = g_string_new(safe);
    g_string_replace(field, "|", "\\x7c", 0);
    jt_buffer_printf(line, "%s|", field->str);
}

static int write_format(struct jt_exporting *exporting, enum jt_format format, struct jt_error *err)
{
    if (format == JT_AS_XDMOD)
        return write_runs(exporting, false, jt_write_xdmod, err);
    if (format == JT_AS_JS1)
        return write_runs(exporting, true, jt_write_js1, err);
    return jt_write_jsonl(exporting, err);
}

int64_t jt_export(enum jt_format format, struct jt_db *db, const struct jt_viewer *viewer, const json_t *parameters,
                  const struct jt_sink *sink, struct jt_error *err)
{
    /* Every cursor is read to its end, so the plan that is quickest overall is wanted. */
    if (jt_db_script(db, "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SET LOCAL cursor_tuple_fraction = 1",
                     err) < 0)
        return jt_db_end(db, -1, err);
    g_autoptr(GTimeZone) zone = jt_site_zone(db, err);
    struct jt_filter f;
    if (!zone || jt_filter_read(&f, parameters, zone, err) < 0)
        return jt_db_end(db, -1, err);
    struct jt_exporting exporting = {
        .db = db,
        .sink = sink,
        .timezone = g_time_zone_get_identifier(zone),
        .choice = JT_PARAMS(JT_CHOICE(viewer, &f, f.from_time.text, f.to_time.text)),
        .whole = true,
    };
    for (int i = 0; i < exporting.choice.count; i++)
        exporting.whole &= !exporting.choice.values[i];
    return jt_db_end(db, write_format(&exporting, format, err), err) < 0 ? -1 : exporting.left_out;
}

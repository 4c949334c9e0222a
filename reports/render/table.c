#include "reports/render/table.h"

#include <libsmartcols.h>
#include <stdlib.h>

void jt_table_add(struct jt_buffer *out, const struct jt_list_column *headings, const json_t *rows)
{
    struct libscols_table *table = scols_new_table();
    scols_table_set_termforce(table, SCOLS_TERMFORCE_NEVER); /* so that no figure is ever cut to fit */
    scols_table_enable_noencoding(table, 1);                 /* cells are safe already */
    scols_table_set_column_separator(table, "  ");
    for (const struct jt_list_column *h = headings; h->title; h++)
        scols_table_new_column(table, h->title, 0, h->kind >= JT_CELL_NUMBER ? SCOLS_FL_RIGHT : 0);
    for (size_t r = 0; r < json_array_size(rows); r++) {
        struct libscols_line *line = scols_table_new_line(table, NULL);
        for (size_t c = 0; headings[c].title; c++)
            scols_line_refer_data(line, c, jt_cell(json_array_get(rows, r), headings[c].path, headings[c].kind));
    }
    char *text = NULL;
    if (scols_print_table_to_string(table, &text) == 0 && text)
        jt_buffer_printf(out, "%s\n", text);
    free(text);
    scols_unref_table(table);
}

char *jt_table_or(const struct jt_list_column *headings, const json_t *rows, const char *if_empty)
{
    struct jt_buffer out = { 0 };
    if (json_array_size(rows))
        jt_table_add(&out, headings, rows);
    else
        jt_buffer_printf(&out, "%s\n", if_empty);
    return jt_buffer_take(&out);
}

#include "lib/db/copy.h"

#include <errno.h>
#include <stdlib.h>

#include "lib/base/memory.h"
#include "lib/db/column.h"

extern const char jt_sql_table_columns[];

struct jt_copy {
    char *statement;
    struct jt_binding *columns;
    size_t count;
    struct jt_buffer rows;
    bool overflowed;
};

struct jt_copy *jt_copy_open(struct jt_db *db, const char *table, const struct jt_piece *pieces,
                             struct jt_error *err)
{
    json_auto_t *columns = jt_db_rows(db, jt_sql_table_columns, JT_PARAMS(table), err);
    if (!columns)
        return NULL;
    g_autoptr(jt_copy) copy = jt_alloc(1, sizeof *copy);
    jt_auto(jt_buffer) names = { 0 };
    for (size_t i = 0; i < json_array_size(columns); i++) {
        const json_t *column = json_array_get(columns, i);
        Oid type = (Oid)jt_row_number(column, "type");
        struct jt_binding binding;
        if (jt_binding_find(&binding, pieces, jt_row_text(column, "name"), type, err) < 0)
            return NULL;
        if (!binding.type)
            continue;
        jt_buffer_printf(&names, "%s%s", copy->count ? ", " : "", jt_row_text(column, "quoted"));
        *JT_PUSH(copy->columns, copy->count) = binding;
    }
    copy->statement = jt_format("COPY %s (%s) FROM STDIN (FORMAT binary)", table, names.data);
    return g_steal_pointer(&copy);
}

void jt_copy_close(struct jt_copy *copy)
{
    if (!copy)
        return;
    free(copy->statement);
    free(copy->columns);
    jt_buffer_free(&copy->rows);
    free(copy);
}

void jt_copy_add(struct jt_copy *copy, const void *row)
{
    static const char header[19] = "PGCOPY\n\377\r\n"; /* the zeros that follow mean no flags and no extension */
    if (!copy->rows.size)
        jt_buffer_add(&copy->rows, header, sizeof header);
    jt_binary_add_integer(&copy->rows, (int64_t)copy->count, 2);
    for (size_t i = 0; i < copy->count; i++)
        if (!jt_binding_write(copy->columns[i], row, &copy->rows))
            copy->overflowed = true;
}

void jt_copy_discard(struct jt_copy *copy)
{
    copy->rows.size = 0;
    copy->overflowed = false;
}

int jt_copy_send(struct jt_copy *copy, struct jt_db *db, struct jt_error *err)
{
    int result = 0;
    if (copy->overflowed) {
        result = jt_fail(err, ERANGE, "%s: a number does not fit its column", jt_db_label(db));
    } else if (copy->rows.size) {
        jt_binary_add_integer(&copy->rows, -1, 2);
        result = jt_db_copy(db, copy->statement, copy->rows.data, copy->rows.size, err);
    }
    jt_copy_discard(copy);
    return result;
}

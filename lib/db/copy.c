#include "lib/db/copy.h"

#include <endian.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "lib/base/memory.h"
#include "lib/base/number.h"
#include "lib/db/binary.h"
#include "lib/db/rows.h"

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
    json_t *columns = jt_db_rows(db, jt_sql_table_columns, JT_PARAMS(table), err);
    struct jt_copy *copy = columns ? jt_alloc(1, sizeof *copy) : NULL;
    struct jt_buffer names = { 0 };
    for (size_t i = 0; copy && i < json_array_size(columns); i++) {
        const json_t *column = json_array_get(columns, i);
        struct jt_binding binding;
        int bound =
            jt_binary_bind(pieces, jt_row_text(column, "name"), (Oid)jt_row_number(column, "type"), &binding, err);
        if (bound > 0) {
            jt_buffer_printf(&names, "%s%s", copy->count ? ", " : "", jt_row_text(column, "quoted"));
            *JT_PUSH(copy->columns, copy->count) = binding;
        } else if (bound < 0) {
            jt_copy_close(copy);
            copy = NULL;
        }
    }
    if (copy)
        copy->statement = jt_format("COPY %s (%s) FROM STDIN (FORMAT binary)", table, names.data);
    jt_buffer_free(&names);
    json_decref(columns);
    return copy;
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

static void put_integer(struct jt_buffer *out, int64_t value, size_t size)
{
    uint64_t bytes = htobe64((uint64_t)value << (64 - 8 * size));
    jt_buffer_add(out, &bytes, size);
}

static void put_text(struct jt_buffer *out, const char *prefix, const char *text)
{
    size_t size = text ? strlen(text) : 0;
    put_integer(out, text ? (int64_t)(size + (*prefix != 0)) : -1, 4);
    if (text && *prefix)
        jt_buffer_add(out, prefix, 1);
    if (text)
        jt_buffer_add(out, text, size);
}

static void put_number(struct jt_copy *copy, const struct jt_binary_form *form, int64_t value)
{
    put_integer(&copy->rows, jt_known(value) ? (int64_t)form->size : -1, 4);
    if (!jt_known(value))
        return;
    copy->overflowed |= __builtin_mul_overflow(value - form->less, form->times, &value) ||
                        (form->size == 4 && value != (int32_t)value);
    put_integer(&copy->rows, value, form->size);
}

void jt_copy_add(struct jt_copy *copy, const void *row)
{
    static const char header[19] = "PGCOPY\n\377\r\n"; /* and zeros: no flags, no extension */
    if (!copy->rows.size)
        jt_buffer_add(&copy->rows, header, sizeof header);
    put_integer(&copy->rows, (int64_t)copy->count, 2);
    for (const struct jt_binding *column = copy->columns; column < copy->columns + copy->count; column++) {
        const void *member = (const char *)row + column->offset;
        if (column->form->prefix)
            put_text(&copy->rows, column->form->prefix, *(char *const *)member);
        else if (column->form->field_type == JT_FIELD_FLAG)
            put_number(copy, column->form, *(const bool *)member);
        else
            put_number(copy, column->form, *(const int64_t *)member);
    }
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
        put_integer(&copy->rows, -1, 2);
        result = jt_db_copy(db, copy->statement, copy->rows.data, copy->rows.size, err);
    }
    jt_copy_discard(copy);
    return result;
}

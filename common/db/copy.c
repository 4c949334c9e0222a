#include "common/db/copy.h"

#include <endian.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "common/db/rows.h"
#include "common/memory.h"
#include "common/number.h"
#include "common/text.h"
#include "common/times.h"

extern const char jt_sql_table_columns[];

#define DAYS_TO_2000 INT64_C(10957) /* PostgreSQL counts from there */

/* How a field is written for a column. A number is sent as (value - less) * times, in `size` bytes. */
static const struct form {
    const char *column_type;
    enum jt_field_type field_type;
    size_t size;
    int64_t less, times;
    const char *prefix;
} forms[] = {
    { "text", JT_FIELD_TEXT, .prefix = "" },
    { "json", JT_FIELD_TEXT, .prefix = "" },
    { "jsonb", JT_FIELD_TEXT, .prefix = "\1" }, /* its version */
    { "boolean", JT_FIELD_FLAG, 1, 0, 1 },
    { "integer", JT_FIELD_COUNT, 4, 0, 1 },
    { "bigint", JT_FIELD_COUNT, 8, 0, 1 },
    { "date", JT_FIELD_DAY, 4, DAYS_TO_2000, 1 },
    { "timestamp with time zone", JT_FIELD_TIME, 8, JT_DAY *DAYS_TO_2000, 1000 },
};

struct jt_copy {
    char *statement;
    struct column {
        const struct form *form;
        size_t offset;
    } * columns;
    size_t count;
    struct jt_buffer rows;
    bool overflowed;
};

static const struct jt_field *field_named(const struct jt_piece *pieces, const char *name, size_t *offset)
{
    for (const struct jt_piece *piece = pieces; piece->fields; piece++)
        for (const struct jt_field *field = piece->fields; field->name; field++)
            if (strcmp(field->name, name) == 0) {
                *offset = piece->offset + field->offset;
                return field;
            }
    return NULL;
}

static const struct form *form_for(const struct jt_field *field, const char *column_type)
{
    for (size_t i = 0; i < JT_COUNT(forms); i++)
        if (forms[i].field_type == field->type && jt_text_equal(forms[i].column_type, column_type))
            return &forms[i];
    return NULL;
}

struct jt_copy *jt_copy_open(struct jt_db *db, const char *table, const struct jt_piece *pieces,
                             struct jt_error *err)
{
    json_t *columns = jt_db_rows(db, jt_sql_table_columns, JT_PARAMS(table), err);
    struct jt_copy *copy = columns ? jt_alloc(1, sizeof *copy) : NULL;
    struct jt_buffer names = { 0 };
    for (size_t i = 0, offset; copy && i < json_array_size(columns); i++) {
        const json_t *column = json_array_get(columns, i);
        const struct jt_field *field = field_named(pieces, jt_row_text(column, "name"), &offset);
        const struct form *form = field ? form_for(field, jt_row_text(column, "type")) : NULL;
        if (form) {
            jt_buffer_printf(&names, "%s%s", copy->count ? ", " : "", jt_row_text(column, "quoted"));
            *JT_PUSH(copy->columns, copy->count) = (struct column){ form, offset };
        } else if (field) {
            jt_fail(err, EIO, "%s: the column %s of %s has the unexpected type %s", jt_db_label(db), field->name,
                    table, jt_row_text(column, "type"));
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

static void put_number(struct jt_copy *copy, const struct form *form, int64_t value)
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
    for (const struct column *column = copy->columns; column < copy->columns + copy->count; column++) {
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

#include "lib/db/binary.h"

#include <endian.h>
#include <errno.h>
#include <string.h>

#include "lib/base/memory.h"
#include "lib/base/times.h"

#define DAYS_TO_2000 INT64_C(10957) /* PostgreSQL counts from there */

/* The numbers of the built-in types never change, but libpq's headers do not have them. */
enum { BOOL = 16, INT8 = 20, INT4 = 23, TEXT = 25, JSON = 114, DATE = 1082, TIMESTAMPTZ = 1184, JSONB = 3802 };

static const struct jt_binary_form forms[] = {
    { INT8, JT_FIELD_COUNT, 8, 0, 1 },
    { INT4, JT_FIELD_COUNT, 4, 0, 1 },
    { BOOL, JT_FIELD_FLAG, 1, 0, 1 },
    { DATE, JT_FIELD_DAY, 4, DAYS_TO_2000, 1 },
    { TIMESTAMPTZ, JT_FIELD_TIME, 8, (DAYS_TO_2000 * JT_DAY), 1000 },
    { TEXT, JT_FIELD_TEXT, .prefix = "" },
    { JSON, JT_FIELD_TEXT, .prefix = "" },
    { JSONB, JT_FIELD_TEXT, .prefix = "\1" }, /* its version */
};

int jt_binary_bind(const struct jt_piece *pieces, const char *column, Oid type, struct jt_binding *binding,
                   struct jt_error *err)
{
    for (const struct jt_piece *piece = pieces; piece->fields; piece++)
        for (const struct jt_field *field = piece->fields; field->name; field++) {
            if (*field->name != *column || strcmp(field->name, column) != 0)
                continue;
            for (const struct jt_binary_form *form = forms; form < forms + JT_COUNT(forms); form++)
                if (form->column_type == type && form->field_type == field->type) {
                    *binding = (struct jt_binding){ form, piece->offset + field->offset };
                    return 1;
                }
            return jt_fail(err, EIO, "the database's column %s has an unexpected type", column);
        }
    return 0;
}

static int64_t number_at(const char *bytes, const struct jt_binary_form *form)
{
    uint64_t high = 0;
    memcpy(&high, bytes, form->size);
    return ((int64_t)be64toh(high) >> (64 - 8 * form->size)) / form->times + form->less;
}

int jt_binary_read(const PGresult *result, int row, const struct jt_piece *pieces, void *object,
                   struct jt_error *err)
{
    for (int column = 0; column < PQnfields(result); column++) {
        struct jt_binding to = { 0 };
        if (!PQgetisnull(result, row, column) &&
            jt_binary_bind(pieces, PQfname(result, column), PQftype(result, column), &to, err) < 0)
            return -1;
        if (!to.form)
            continue;
        const char *bytes = PQgetvalue(result, row, column); /* libpq adds a NUL */
        void *member = (char *)object + to.offset;
        if (to.form->prefix)
            *(char **)member = jt_strdup(bytes + strlen(to.form->prefix));
        else if (to.form->field_type == JT_FIELD_FLAG)
            *(bool *)member = *bytes;
        else if ((*(int64_t *)member = number_at(bytes, to.form)) < 0)
            return jt_fail(err, EIO, "the database's column %s is negative", PQfname(result, column));
    }
    return 0;
}

/* binary.h: fields in PostgreSQL's binary form, which spares both sides all formatting and parsing. */
#pragma once

#include <libpq-fe.h>
#include <stdint.h>

#include "lib/base/fields.h"

/* How a field stands in a column of one type. A number is (value - less) * times, in `size` bytes. */
struct jt_binary_form {
    Oid column_type;
    enum jt_field_type field_type;
    size_t size;
    int64_t less, times;
    const char *prefix; /* of text; NULL for a number */
};

struct jt_binding {
    const struct jt_binary_form *form;
    size_t offset; /* of the member */
};

/* Binds a column to the first field of its name. A TEXT field also serves for json and jsonb. Returns 0 if there is
 * none, and fails if its type does not fit. */
int jt_binary_bind(const struct jt_piece *pieces, const char *column, Oid type, struct jt_binding *binding,
                   struct jt_error *err);
/* From a row of a binary result into an object whose fields are all unknown. */
int jt_binary_read(const PGresult *result, int row, const struct jt_piece *pieces, void *object,
                   struct jt_error *err);

/* column.h: a struct's field in PostgreSQL's binary form, which neither side has to format or parse. Only lib/db
 * uses this. */
#pragma once

#include <libpq-fe.h>

#include "lib/base/buffer.h"
#include "lib/base/fields.h"

/* Ties a column to a member of a struct. */
struct jt_binding {
    const struct jt_column_type *type; /* NULL if no field has the column's name */
    size_t offset;
};

/* Binds a column to the first field of its name, if there is one. Fails if that field cannot hold the column's
 * type. A text field also holds json and jsonb. */
int jt_binding_find(struct jt_binding *binding, const struct jt_piece *pieces, const char *column, Oid type,
                    struct jt_error *err);
/* Sets the member from a value that is not NULL. Text is copied, and bytes are borrowed. */
void jt_binding_read(struct jt_binding binding, const char *value, size_t size, void *object);
/* Appends the member's length and value. Returns false if a number does not fit the column. */
bool jt_binding_write(struct jt_binding binding, const void *object, struct jt_buffer *out);

/* The value of a json, jsonb, integer or boolean column. NULL, with the reason in err, for anything else. */
json_t *jt_binary_to_json(Oid type, const char *value, size_t size, struct jt_error *err);
/* The whole part of a numeric column that was read as bytes; 0 for NULL. */
__int128 jt_binary_numeric(struct jt_bytes value);
void jt_binary_add_integer(struct jt_buffer *out, int64_t value, size_t size);

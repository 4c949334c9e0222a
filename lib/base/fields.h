/* fields.h: one table per struct drives its JSON form, its SQL row, merging and clean-up. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "lib/base/buffer.h"
#include "lib/base/error.h"

enum jt_field_type {
    JT_FIELD_TEXT,  /* char *, owned, UTF-8; NULL is unknown */
    JT_FIELD_COUNT, /* int64_t, never negative in JSON; or JT_UNKNOWN */
    JT_FIELD_TIME,  /* int64_t milliseconds, RFC 3339 in JSON; or JT_UNKNOWN */
    JT_FIELD_FLAG,  /* bool; false is the same as absent */
    JT_FIELD_DAY,   /* int64_t days since 1970, 2026-01-31 in JSON; or JT_UNKNOWN */
    JT_FIELD_BYTES, /* struct jt_bytes; only for SQL rows, and never compared, merged or made into JSON */
};

struct jt_bytes {
    const void *data; /* borrowed; NULL is unknown */
    size_t size;
};

struct jt_field {
    const char *name; /* NULL ends a table */
    enum jt_field_type type;
    size_t offset;
};
/* clang-format off */
#define JT_FIELD(structure, member, kind) { #member, JT_FIELD_##kind, offsetof(struct structure, member) }
/* clang-format on */

/* One of the structs that a larger one holds. NULL fields end a list of them. */
struct jt_piece {
    const struct jt_field *fields;
    size_t offset;
};
/* The list for a struct that has just one table. */
#define JT_PIECES(fields) ((const struct jt_piece[]){ { (fields), 0 }, { 0 } })
/* Reads a column that is named "bytes" into a bare struct jt_bytes. */
extern const struct jt_piece jt_bytes_pieces[];

void jt_fields_init(const struct jt_field *fields, void *object); /* makes every field unknown */
void jt_fields_free(const struct jt_field *fields, void *object);
/* Copies from `other` each field that `object` does not know. */
void jt_fields_fill(const struct jt_field *fields, void *object, const void *other);
/* A fixed order, for breaking ties. */
int jt_fields_compare(const struct jt_field *fields, const void *a, const void *b);
/* The first count or time that is below 0, or NULL. */
const struct jt_field *jt_fields_find_negative(const struct jt_field *fields, const void *object);
/* Adds the known fields to json, and returns it. */
json_t *jt_fields_to_json(const struct jt_field *fields, const void *object, json_t *json);
/* The same without the flags that are false. This is the form in which JSON is stored. */
json_t *jt_fields_to_stored_json(const struct jt_field *fields, const void *object, json_t *json);
/* Appends jt_json_stored of that, without making the tree. For fields that are text, flags, counts or times. */
void jt_fields_add_stored(struct jt_buffer *out, const struct jt_field *fields, const void *object);
/* Sets the fields that json has, and ignores its other keys: a later release may have added them. */
int jt_fields_from_json(const struct jt_field *fields, void *object, const json_t *json, struct jt_error *err);

/* One value of a JSON object. They give NULL or JT_UNKNOWN if the object has no such value. */
const char *jt_row_text(const json_t *row, const char *key);
int64_t jt_row_number(const json_t *row, const char *key);
int64_t jt_row_time(const json_t *row, const char *key);
int64_t jt_value_time(const json_t *value);

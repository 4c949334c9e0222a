#include "lib/db/column.h"

#include <endian.h>
#include <errno.h>
#include <string.h>

#include "lib/base/memory.h"
#include "lib/base/number.h"
#include "lib/base/times.h"

#define DAYS_TO_2000 INT64_C(10957) /* PostgreSQL counts dates and times from the year 2000 */

/* The numbers of the built-in types never change, but libpq's headers do not have them. */
enum {
    BOOL = 16,
    BYTEA = 17,
    INT8 = 20,
    INT4 = 23,
    TEXT = 25,
    JSON = 114,
    DATE = 1082,
    TIME = 1184,
    NUMERIC = 1700,
    JSONB = 3802
};

static const struct jt_column_type {
    Oid oid;
    enum jt_field_type field_type;
    size_t size;          /* of a number, which is stored as (value - epoch) * scale */
    int64_t epoch, scale; /* of a number */
    const char *prefix;   /* of text */
} types[] = {
    { INT8, JT_FIELD_COUNT, 8, 0, 1 },
    { INT4, JT_FIELD_COUNT, 4, 0, 1 },
    { BOOL, JT_FIELD_FLAG, 1, 0, 1 },
    { DATE, JT_FIELD_DAY, 4, DAYS_TO_2000, 1 },
    { TIME, JT_FIELD_TIME, 8, (DAYS_TO_2000 * JT_DAY), 1000 },
    { TEXT, JT_FIELD_TEXT, .prefix = "" },
    { JSON, JT_FIELD_TEXT, .prefix = "" },
    { JSONB, JT_FIELD_TEXT, .prefix = "\1" }, /* the version of jsonb's format */
    { BYTEA, JT_FIELD_BYTES },
    { NUMERIC, JT_FIELD_BYTES }, /* for jt_binary_numeric */
};

static const struct jt_column_type *find_type(Oid oid)
{
    for (size_t i = 0; i < JT_COUNT(types); i++)
        if (types[i].oid == oid)
            return &types[i];
    return NULL;
}

int jt_binding_find(struct jt_binding *binding, const struct jt_piece *pieces, const char *column, Oid type,
                    struct jt_error *err)
{
    *binding = (struct jt_binding){ 0 };
    for (const struct jt_piece *piece = pieces; piece->fields; piece++)
        for (const struct jt_field *field = piece->fields; field->name; field++) {
            if (*field->name != *column || strcmp(field->name, column) != 0)
                continue;
            *binding = (struct jt_binding){ find_type(type), piece->offset + field->offset };
            if (!binding->type || binding->type->field_type != field->type)
                return jt_fail(err, EIO, "the database's column %s has an unexpected type", column);
            return 0;
        }
    return 0;
}

static int64_t read_integer(const char *value, size_t size)
{
    uint64_t high = 0;
    memcpy(&high, value, size);
    return (int64_t)be64toh(high) >> (64 - 8 * size);
}

void jt_binding_read(struct jt_binding binding, const char *value, size_t size, void *object)
{
    const struct jt_column_type *type = binding.type;
    void *member = (char *)object + binding.offset;
    if (type->field_type == JT_FIELD_TEXT)
        *(char **)member = jt_strdup(value + strlen(type->prefix)); /* libpq ends every value with a NUL */
    else if (type->field_type == JT_FIELD_BYTES)
        *(struct jt_bytes *)member = (struct jt_bytes){ value, size };
    else if (type->field_type == JT_FIELD_FLAG)
        *(bool *)member = *value;
    else
        *(int64_t *)member = read_integer(value, type->size) / type->scale + type->epoch;
}

json_t *jt_binary_to_json(Oid type, const char *value, size_t size, struct jt_error *err)
{
    if (size && type == BOOL)
        return json_boolean(*value);
    if (size && (type == INT4 || type == INT8))
        return json_integer(read_integer(value, size));
    json_error_t problem = { .text = "it is NULL, or its type is not JSON" };
    json_t *json = NULL;
    if (size && (type == JSON || type == JSONB))
        json = json_loads(value + strlen(find_type(type)->prefix), JSON_DECODE_ANY, &problem);
    if (!json)
        jt_fail(err, EIO, "the database gave a row that cannot be read: %s", problem.text);
    return json;
}

/* The value is a list of 16-bit numbers: how many digits there are, the power of the first, the sign, the scale,
 * and the digits in base 10,000. Zeros at the end are left out. */
__int128 jt_binary_numeric(struct jt_bytes value)
{
    enum { HEAD = 4, BASE = 10000 };
    const char *words = value.data;
    if (!words)
        return 0;
    int64_t count = read_integer(words, 2);
    int64_t power = read_integer(words + 2, 2);
    bool negative = read_integer(words + 4, 2) != 0;
    __int128 number = 0;
    for (int64_t i = 0; i <= power; i++)
        number = number * BASE + (i < count ? read_integer(words + 2 * (HEAD + i), 2) : 0);
    return negative ? -number : number;
}

void jt_binary_add_integer(struct jt_buffer *out, int64_t value, size_t size)
{
    uint64_t bytes = htobe64((uint64_t)value << (64 - 8 * size));
    jt_buffer_add(out, &bytes, size);
}

static void add_null(struct jt_buffer *out)
{
    jt_binary_add_integer(out, -1, 4);
}

static void add_bytes(struct jt_buffer *out, const char *prefix, struct jt_bytes bytes)
{
    if (!bytes.data) {
        add_null(out);
        return;
    }
    jt_binary_add_integer(out, (int64_t)(strlen(prefix) + bytes.size), 4);
    if (*prefix)
        jt_buffer_puts(out, prefix);
    jt_buffer_add(out, bytes.data, bytes.size);
}

static bool add_number(struct jt_buffer *out, const struct jt_column_type *type, int64_t value)
{
    if (!jt_known(value)) {
        add_null(out);
        return true;
    }
    int64_t stored;
    bool overflows = __builtin_mul_overflow(value - type->epoch, type->scale, &stored);
    jt_binary_add_integer(out, (int64_t)type->size, 4);
    jt_binary_add_integer(out, stored, type->size);
    return !overflows && (type->size == 8 || stored == (int32_t)stored);
}

bool jt_binding_write(struct jt_binding binding, const void *object, struct jt_buffer *out)
{
    const struct jt_column_type *type = binding.type;
    const void *member = (const char *)object + binding.offset;
    if (type->field_type == JT_FIELD_TEXT) {
        const char *text = *(char *const *)member;
        add_bytes(out, type->prefix, (struct jt_bytes){ text, text ? strlen(text) : 0 });
        return true;
    }
    if (type->field_type == JT_FIELD_BYTES) {
        add_bytes(out, "", *(const struct jt_bytes *)member);
        return true;
    }
    if (type->field_type == JT_FIELD_FLAG)
        return add_number(out, type, *(const bool *)member);
    return add_number(out, type, *(const int64_t *)member);
}

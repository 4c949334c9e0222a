#include "lib/base/fields.h"

#include <errno.h>
#include <stdlib.h>

#include "lib/base/json.h"
#include "lib/base/json_writer.h"
#include "lib/base/memory.h"
#include "lib/base/number.h"
#include "lib/base/text.h"
#include "lib/base/times.h"

#define MEMBER(type, object, field) (*(type *)((char *)(object) + (field)->offset))
#define TEXT(object) MEMBER(char *, object, field)
#define NUMBER(object) MEMBER(int64_t, object, field)
#define FLAG(object) MEMBER(bool, object, field)

static const struct jt_field bytes_fields[] = { { "bytes", JT_FIELD_BYTES, 0 }, { 0 } };
const struct jt_piece jt_bytes_pieces[] = { { bytes_fields, 0 }, { 0 } };

void jt_fields_init(const struct jt_field *fields, void *object)
{
    for (const struct jt_field *field = fields; field->name; field++) {
        if (field->type == JT_FIELD_TEXT)
            TEXT(object) = NULL;
        else if (field->type == JT_FIELD_FLAG)
            FLAG(object) = false;
        else if (field->type == JT_FIELD_BYTES)
            MEMBER(struct jt_bytes, object, field) = (struct jt_bytes){ 0 };
        else
            NUMBER(object) = JT_UNKNOWN;
    }
}

void jt_fields_free(const struct jt_field *fields, void *object)
{
    for (const struct jt_field *field = fields; field->name; field++)
        if (field->type == JT_FIELD_TEXT)
            free(TEXT(object));
    jt_fields_init(fields, object);
}

void jt_fields_fill(const struct jt_field *fields, void *object, const void *other)
{
    for (const struct jt_field *field = fields; field->name; field++) {
        if (field->type == JT_FIELD_FLAG)
            FLAG(object) |= FLAG(other);
        else if (field->type != JT_FIELD_TEXT)
            NUMBER(object) = jt_or(NUMBER(object), NUMBER(other));
        else if (!TEXT(object))
            TEXT(object) = jt_strdup(TEXT(other));
    }
}

int jt_fields_compare(const struct jt_field *fields, const void *a, const void *b)
{
    int order = 0;
    for (const struct jt_field *field = fields; !order && field->name; field++) {
        if (field->type == JT_FIELD_TEXT)
            order = jt_text_compare(TEXT(a), TEXT(b));
        else if (field->type == JT_FIELD_FLAG)
            order = FLAG(a) - FLAG(b);
        else
            order = jt_compare(NUMBER(a), NUMBER(b));
    }
    return order;
}

const struct jt_field *jt_fields_find_negative(const struct jt_field *fields, const void *object)
{
    for (const struct jt_field *field = fields; field->name; field++)
        if ((field->type == JT_FIELD_COUNT || field->type == JT_FIELD_TIME) && jt_or(NUMBER(object), 0) < 0)
            return field;
    return NULL;
}

static json_t *value_of(const struct jt_field *field, const void *object)
{
    switch (field->type) {
    case JT_FIELD_TEXT:
        return jt_json_utf8(TEXT(object));
    case JT_FIELD_FLAG:
        return json_boolean(FLAG(object));
    case JT_FIELD_TIME:
        return jt_json_time(NUMBER(object));
    case JT_FIELD_DAY:
        return jt_json_day(NUMBER(object));
    default:
        return jt_json_count(NUMBER(object));
    }
}

static json_t *add_to_json(const struct jt_field *fields, const void *object, bool with_false, json_t *json)
{
    for (const struct jt_field *field = fields; field->name; field++) {
        json_t *value = value_of(field, object);
        if (!json_is_null(value) && (with_false || !json_is_false(value)))
            json_object_set_new_nocheck(json, field->name, value);
    }
    return json;
}

json_t *jt_fields_to_json(const struct jt_field *fields, const void *object, json_t *json)
{
    return add_to_json(fields, object, true, json);
}

json_t *jt_fields_to_stored_json(const struct jt_field *fields, const void *object, json_t *json)
{
    return add_to_json(fields, object, false, json);
}

static bool is_stored(const struct jt_field *field, const void *object)
{
    if (field->type == JT_FIELD_TEXT)
        return TEXT(object);
    return field->type == JT_FIELD_FLAG ? FLAG(object) : jt_known(NUMBER(object));
}

void jt_fields_add_stored(struct jt_buffer *out, const struct jt_field *fields, const void *object)
{
    const char *before = "\"";
    jt_buffer_puts(out, "{");
    for (const struct jt_field *field = fields; field->name; field++) {
        if (!is_stored(field, object))
            continue;
        jt_buffer_puts(out, before);
        jt_buffer_puts(out, field->name);
        jt_buffer_puts(out, "\":");
        before = ",\"";
        if (field->type == JT_FIELD_TEXT)
            jt_json_add_stored_text(out, TEXT(object));
        else if (field->type == JT_FIELD_TIME)
            jt_json_add_stored_text(out, jt_time_format(NUMBER(object)).text);
        else if (field->type == JT_FIELD_FLAG)
            jt_buffer_puts(out, "true");
        else
            jt_json_add_integer(out, NUMBER(object));
    }
    jt_buffer_puts(out, "}");
}

static bool take_value(const struct jt_field *field, void *object, const json_t *value)
{
    const char *text = json_string_value(value);
    switch (field->type) {
    case JT_FIELD_TEXT:
        free(TEXT(object));
        TEXT(object) = jt_strdup(text);
        return text != NULL;
    case JT_FIELD_COUNT:
        NUMBER(object) = json_integer_value(value);
        return json_is_integer(value) && NUMBER(object) >= 0;
    case JT_FIELD_TIME:
        NUMBER(object) = text ? jt_time_parse(text) : JT_UNKNOWN;
        return jt_known(NUMBER(object));
    case JT_FIELD_DAY:
        text = text ? jt_date_parse(text, &NUMBER(object)) : NULL;
        return text && !*text;
    case JT_FIELD_FLAG:
        FLAG(object) = json_is_true(value);
        return json_is_boolean(value);
    default:
        return false;
    }
}

int jt_fields_from_json(const struct jt_field *fields, void *object, const json_t *json, struct jt_error *err)
{
    static const char *const wanted[] = {
        "text", "a count", "an RFC 3339 time", "true or false", "a date", "bytes"
    };
    if (!json_is_object(json))
        return jt_fail(err, EINVAL, "not a JSON object");
    for (const struct jt_field *field = fields; field->name; field++) {
        const json_t *value = json_object_get(json, field->name);
        if (value && !json_is_null(value) && !take_value(field, object, value))
            return jt_fail(err, EINVAL, "\"%s\" is not %s", field->name, wanted[field->type]);
    }
    return 0;
}

const char *jt_row_text(const json_t *row, const char *key)
{
    return json_string_value(json_object_get(row, key));
}

int64_t jt_row_number(const json_t *row, const char *key)
{
    const json_t *value = json_object_get(row, key);
    return json_is_integer(value) ? json_integer_value(value) : JT_UNKNOWN;
}

int64_t jt_value_time(const json_t *value)
{
    return json_is_string(value) ? jt_time_parse(json_string_value(value)) : JT_UNKNOWN;
}

int64_t jt_row_time(const json_t *row, const char *key)
{
    return jt_value_time(json_object_get(row, key));
}

#include "lib/base/fields.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "lib/base/memory.h"
#include "lib/base/number.h"
#include "lib/base/text.h"
#include "lib/base/times.h"

#define MEMBER(type, object, field) (*(type *)((char *)(object) + (field)->offset))
#define TEXT(object) MEMBER(char *, object, field)
#define NUMBER(object) MEMBER(int64_t, object, field)
#define FLAG(object) MEMBER(bool, object, field)

void jt_fields_init(const struct jt_field *fields, void *object)
{
    for (const struct jt_field *field = fields; field->name; field++) {
        if (field->type == JT_FIELD_TEXT)
            TEXT(object) = NULL;
        else if (field->type == JT_FIELD_FLAG)
            FLAG(object) = false;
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
        else
            order = field->type == JT_FIELD_FLAG ? FLAG(a) - FLAG(b) : jt_compare(NUMBER(a), NUMBER(b));
    }
    return order;
}

static struct jt_short_text moment_text(const struct jt_field *field, const void *object)
{
    struct jt_short_text out = jt_time_format(NUMBER(object) * (field->type == JT_FIELD_DAY ? JT_DAY : 1));
    if (field->type == JT_FIELD_DAY)
        out.text[strcspn(out.text, "T")] = '\0';
    return out;
}

static json_t *value_of(const struct jt_field *field, const void *object)
{
    if (field->type == JT_FIELD_TEXT)
        return TEXT(object) ? json_string(TEXT(object)) : NULL;
    if (field->type == JT_FIELD_FLAG)
        return json_boolean(FLAG(object));
    if (!jt_known(NUMBER(object)))
        return NULL;
    return field->type == JT_FIELD_COUNT ? json_integer(NUMBER(object))
                                         : json_string(moment_text(field, object).text);
}

json_t *jt_fields_to_json(const struct jt_field *fields, const void *object, json_t *json)
{
    for (const struct jt_field *field = fields; field->name; field++) {
        json_t *value = value_of(field, object);
        if (value)
            json_object_set_new_nocheck(json, field->name, value);
    }
    return json;
}

static void write_text(struct jt_buffer *json, const char *text)
{
    const char *end = text;
    while (*end >= ' ' && *end <= '~' && *end != '"' && *end != '\\')
        end++;
    if (!*end) {
        jt_buffer_add(json, "\"", 1);
        jt_buffer_add(json, text, (size_t)(end - text));
        jt_buffer_add(json, "\"", 1);
        return;
    }
    char *valid = jt_text_utf8(text);
    json_t *string = json_string(valid);
    char *escaped = json_dumps(string, JSON_ENCODE_ANY);
    jt_buffer_puts(json, escaped ? escaped : "null");
    free(escaped);
    json_decref(string);
    free(valid);
}

static void write_number(struct jt_buffer *json, int64_t number)
{
    char text[24], *start = text + sizeof text;
    for (uint64_t left = (uint64_t)llabs(number); left || start == text + sizeof text; left /= 10)
        *--start = (char)('0' + left % 10);
    if (number < 0)
        *--start = '-';
    jt_buffer_add(json, start, (size_t)(text + sizeof text - start));
}

void jt_fields_write(const struct jt_field *fields, const void *object, struct jt_buffer *json)
{
    for (const struct jt_field *field = fields; field->name; field++) {
        bool text = field->type == JT_FIELD_TEXT, flag = field->type == JT_FIELD_FLAG;
        if (text ? !TEXT(object) : flag ? !FLAG(object) : !jt_known(NUMBER(object)))
            continue;
        jt_buffer_puts(json, json->data[json->size - 1] == '{' ? "\"" : ",\"");
        jt_buffer_puts(json, field->name);
        jt_buffer_add(json, "\":", 2);
        if (flag)
            jt_buffer_puts(json, "true");
        else if (field->type == JT_FIELD_COUNT)
            write_number(json, NUMBER(object));
        else
            write_text(json, text ? TEXT(object) : moment_text(field, object).text);
    }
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
    }
    return false;
}

int jt_fields_from_json(const struct jt_field *fields, void *object, const json_t *json, struct jt_error *err)
{
    static const char *const wanted[] = { "text", "a count", "an RFC 3339 time", "true or false", "a date" };
    if (!json_is_object(json))
        return jt_fail(err, EINVAL, "not a JSON object");
    for (const struct jt_field *field = fields; field->name; field++) {
        const json_t *value = json_object_get(json, field->name);
        if (value && !json_is_null(value) && !take_value(field, object, value))
            return jt_fail(err, EINVAL, "\"%s\" is not %s", field->name, wanted[field->type]);
    }
    return 0;
}

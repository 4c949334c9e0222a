#include "lib/base/json_writer.h"

#include <math.h>
#include <stdint.h>
#include <string.h>

#include "lib/base/cleanup.h"
#include "lib/base/text.h"

enum { INDENT = 2, DIGITS = 15, EXACT_DIGITS = 17, MANTISSA_BITS = 53 };

struct writer {
    struct jt_json_output output;
    int digits;
    bool keeps_utf8;
    size_t depth;
    bool is_first; /* the open array or object has no member yet */
    struct jt_error *err;
};

static void add_char(const struct writer *writer, char character)
{
    jt_buffer_add(writer->output.out, &character, 1);
}

/* Everything but plain text and ordinary numbers is left to jansson. */
static void add_by_jansson(const struct writer *writer, const json_t *value)
{
    size_t flags =
        JSON_ENCODE_ANY | (writer->keeps_utf8 ? 0 : JSON_ENSURE_ASCII) | JSON_REAL_PRECISION(writer->digits);
    jt_autofree char *text = json_dumps(value, flags);
    jt_buffer_puts(writer->output.out, text ? text : "null");
}

static bool needs_escapes(const char *text, size_t size)
{
    for (size_t i = 0; i < size; i++)
        if (text[i] < ' ' || text[i] > '~' || text[i] == '"' || text[i] == '\\')
            return true;
    return false;
}

static void add_string(const struct writer *writer, const char *text, size_t size)
{
    if (needs_escapes(text, size)) {
        json_auto_t *string = json_stringn(text, size);
        add_by_jansson(writer, string);
        return;
    }
    add_char(writer, '"');
    jt_buffer_add(writer->output.out, text, size);
    add_char(writer, '"');
}

/* Adds magnitude / 10^decimals. */
static void add_decimal(const struct writer *writer, bool is_negative, uint64_t magnitude, int decimals)
{
    char text[32];
    char *end = text + sizeof text, *start = end;
    for (int place = 0; magnitude || place <= decimals; place++) {
        if (place && place == decimals)
            *--start = '.';
        *--start = (char)('0' + magnitude % 10);
        magnitude /= 10;
    }
    if (is_negative)
        *--start = '-';
    while (decimals && end[-1] == '0' && end[-2] != '.')
        end--;
    jt_buffer_add(writer->output.out, start, (size_t)(end - start));
}

static void add_integer(const struct writer *writer, json_int_t value)
{
    uint64_t magnitude = value < 0 ? -(uint64_t)value : (uint64_t)value;
    add_decimal(writer, value < 0, magnitude, 0);
}

/* Gives the digits of printf's %g, where that has no exponent. A double is mantissa / 2^shift, so its decimals
 * follow exactly from integers. */
static void add_real(const struct writer *writer, const json_t *real)
{
    double value = json_real_value(real), size = fabs(value);
    if (size < 1e-3 || size >= 1e13) {
        add_by_jansson(writer, real);
        return;
    }
    int exponent;
    unsigned __int128 scaled = (uint64_t)ldexp(frexp(size, &exponent), MANTISSA_BITS);
    int shift = MANTISSA_BITS - exponent;
    unsigned __int128 one = (unsigned __int128)1 << shift, least = one;
    for (int i = 1; i < writer->digits; i++)
        least *= 10;
    int decimals = 0;
    for (; scaled < least; decimals++)
        scaled *= 10;
    uint64_t magnitude = (uint64_t)(scaled >> shift);
    unsigned __int128 rest = scaled & (one - 1);
    if (rest > one / 2 || (rest == one / 2 && magnitude % 2)) /* a tie goes to the even digit */
        magnitude++;
    add_decimal(writer, value < 0, magnitude, decimals);
}

static void break_line(const struct writer *writer)
{
    static const char spaces[] = "                ";
    if (writer->output.is_exact)
        return;
    add_char(writer, '\n');
    for (size_t left = INDENT * writer->depth; left;) {
        size_t count = left < strlen(spaces) ? left : strlen(spaces);
        jt_buffer_add(writer->output.out, spaces, count);
        left -= count;
    }
}

static void open_members(struct writer *writer, char bracket)
{
    add_char(writer, bracket);
    writer->depth++;
    writer->is_first = true;
}

static void begin_member(struct writer *writer)
{
    if (!writer->is_first)
        add_char(writer, ',');
    writer->is_first = false;
    break_line(writer);
}

static void close_members(struct writer *writer, char bracket)
{
    writer->depth--;
    if (!writer->is_first)
        break_line(writer);
    writer->is_first = false;
    add_char(writer, bracket);
}

static int add_value(struct writer *writer, const json_t *value);

static int add_item(void *context, const json_t *item)
{
    struct writer *writer = context;
    const struct jt_json_output *output = &writer->output;
    begin_member(writer);
    if (add_value(writer, item) < 0)
        return -1;
    if (!output->drain || output->out->size < JT_JSON_PIECE)
        return 0;
    return output->drain(output->context, output->out, writer->err);
}

static int add_array(struct writer *writer, const json_t *array)
{
    open_members(writer, '[');
    if (jt_lazy_lists_visit(writer->output.lazy, array, add_item, writer) < 0)
        return -1;
    close_members(writer, ']');
    return 0;
}

/* NOLINTBEGIN(misc-no-recursion): a document is as deep as its schema. */
static int add_object(struct writer *writer, json_t *object)
{
    open_members(writer, '{');
    for (void *at = json_object_iter(object); at; at = json_object_iter_next(object, at)) {
        begin_member(writer);
        add_string(writer, json_object_iter_key(at), json_object_iter_key_len(at));
        jt_buffer_puts(writer->output.out, writer->output.is_exact ? ":" : ": ");
        if (add_value(writer, json_object_iter_value(at)) < 0)
            return -1;
    }
    close_members(writer, '}');
    return 0;
}

static int add_value(struct writer *writer, const json_t *value)
{
    if (json_is_object(value))
        return add_object(writer, (json_t *)value);
    if (json_is_array(value))
        return add_array(writer, value);
    if (json_is_string(value))
        add_string(writer, json_string_value(value), json_string_length(value));
    else if (json_is_integer(value))
        add_integer(writer, json_integer_value(value));
    else if (json_is_real(value))
        add_real(writer, value);
    else if (json_is_boolean(value))
        jt_buffer_puts(writer->output.out, json_is_true(value) ? "true" : "false");
    else
        jt_buffer_puts(writer->output.out, "null");
    return 0;
}
/* NOLINTEND(misc-no-recursion) */

int jt_json_write(const json_t *document, struct jt_json_output output, struct jt_error *err)
{
    struct writer writer = { output, output.is_exact ? EXACT_DIGITS : DIGITS, .err = err };
    if (add_value(&writer, document) < 0)
        return -1;
    if (!output.is_exact)
        add_char(&writer, '\n');
    return 0;
}

static struct writer writer_for_storage(struct jt_buffer *out)
{
    return (struct writer){ { out, .is_exact = true }, EXACT_DIGITS, .keeps_utf8 = true };
}

char *jt_json_stored(const json_t *json)
{
    struct jt_buffer out = { 0 };
    struct writer writer = writer_for_storage(&out);
    add_value(&writer, json);
    return jt_buffer_take(&out);
}

void jt_json_add_stored_text(struct jt_buffer *out, const char *text)
{
    struct writer writer = writer_for_storage(out);
    size_t size = strlen(text);
    jt_autofree char *valid = needs_escapes(text, size) ? jt_text_utf8(text) : NULL;
    add_string(&writer, valid ? valid : text, valid ? strlen(valid) : size);
}

void jt_json_add_integer(struct jt_buffer *out, json_int_t value)
{
    struct writer writer = writer_for_storage(out);
    add_integer(&writer, value);
}

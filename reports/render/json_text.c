#include "reports/render/json_text.h"

#include <math.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

/* Whatever is not plain is left to jansson. */
static void add_dumped(const json_t *value, struct jt_buffer *out)
{
    char *text = json_dumps(value, JSON_ENCODE_ANY | JSON_REAL_PRECISION(15) | JSON_ENSURE_ASCII);
    jt_buffer_puts(out, text ? text : "null");
    free(text);
}

static void add_string(const char *text, size_t size, struct jt_buffer *out)
{
    size_t plain = 0;
    while (plain < size && text[plain] >= ' ' && text[plain] <= '~' && text[plain] != '"' && text[plain] != '\\')
        plain++;
    if (plain < size) {
        json_t *string = json_stringn_nocheck(text, size);
        add_dumped(string, out);
        json_decref(string);
        return;
    }
    jt_buffer_add(out, "\"", 1);
    jt_buffer_add(out, text, size);
    jt_buffer_add(out, "\"", 1);
}

static void add_count(json_int_t value, struct jt_buffer *out)
{
    char digits[24], *at = digits + sizeof digits;
    do
        *--at = (char)('0' + value % 10);
    while (value /= 10);
    jt_buffer_add(out, at, (size_t)(digits + sizeof digits - at));
}

/* value times ten to that power, rounded as printf does. The product has at most 53 + 64 bits. */
static uint64_t scaled(double value, int power)
{
    int exponent;
    unsigned __int128 product = (uint64_t)ldexp(frexp(value, &exponent), 53);
    while (power--)
        product *= 10;
    unsigned __int128 half = (unsigned __int128)1 << (52 - exponent);
    return (uint64_t)((product + half - 1 + (product >> (53 - exponent) & 1)) >> (53 - exponent));
}

/* As jansson writes it with 15 digits, for 0.001 to 1e13. printf would take a third of a large reply's time. */
static void add_real(double value, struct jt_buffer *out)
{
    int decimals = 17;
    for (double power = 0.01; value >= power * 1.000001; power *= 10)
        decimals--;
    uint64_t rest = scaled(value, decimals);
    if (rest >= UINT64_C(1000000000000000))
        rest = scaled(value, --decimals);
    for (; decimals > 1 && rest % 10 == 0; decimals--)
        rest /= 10;
    char digits[24], *at = digits + sizeof digits;
    for (; rest || decimals >= 0; rest /= 10) {
        *--at = (char)('0' + rest % 10);
        if (--decimals == 0)
            *--at = '.';
    }
    jt_buffer_add(out, at, (size_t)(digits + sizeof digits - at));
}

static void new_line(bool comma, size_t depth, struct jt_buffer *out)
{
    static const char start[] = ",\n                ";
    enum { AT_ONCE = 8 };
    jt_buffer_add(out, start + !comma, 1 + comma + 2 * (depth < AT_ONCE ? depth : AT_ONCE));
    for (; depth > AT_ONCE; depth--)
        jt_buffer_add(out, "  ", 2);
}

/* NOLINTNEXTLINE(misc-no-recursion): as deep as the document */
static void add_value(json_t *value, size_t depth, struct jt_buffer *out)
{
    size_t count = 0;
    if (json_is_object(value) || json_is_array(value)) {
        const char *key, *brackets = json_is_object(value) ? "{}" : "[]";
        json_t *item;
        jt_buffer_add(out, brackets, 1);
        json_object_foreach (value, key, item) {
            new_line(count++, depth + 1, out);
            add_string(key, strlen(key), out);
            jt_buffer_add(out, ": ", 2);
            add_value(item, depth + 1, out);
        }
        for (; count < json_array_size(value); count++) {
            new_line(count, depth + 1, out);
            add_value(json_array_get(value, count), depth + 1, out);
        }
        if (count)
            new_line(false, depth, out);
        jt_buffer_add(out, brackets + 1, 1);
    } else if (json_is_string(value)) {
        add_string(json_string_value(value), json_string_length(value), out);
    } else if (json_is_integer(value) && json_integer_value(value) >= 0) {
        add_count(json_integer_value(value), out);
    } else if (json_real_value(value) >= 0.001 && json_real_value(value) < 1e13) {
        add_real(json_real_value(value), out);
    } else if (json_is_null(value)) {
        jt_buffer_add(out, "null", 4);
    } else {
        add_dumped(value, out);
    }
}

void jt_json_text(const json_t *document, struct jt_buffer *out)
{
    add_value((json_t *)document, 0, out);
    jt_buffer_add(out, "\n", 1);
}

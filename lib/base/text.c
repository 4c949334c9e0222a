#include "lib/base/text.h"

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "lib/base/buffer.h"
#include "lib/base/memory.h"

int jt_text_compare(const char *a, const char *b)
{
    return a && b ? strcmp(a, b) : !!a - !!b;
}

bool jt_text_equal(const char *a, const char *b)
{
    return jt_text_compare(a, b) == 0;
}

const char *jt_text_after(const char *text, const char *prefix)
{
    size_t length = strlen(prefix);
    return strncmp(text, prefix, length) == 0 ? text + length : NULL;
}

bool jt_text_ends_with(const char *text, const char *suffix)
{
    size_t length = strlen(text), tail = strlen(suffix);
    return length >= tail && strcmp(text + length - tail, suffix) == 0;
}

/* The length of the UTF-8 character at text, or 0 if there is none. The collector has no GLib to ask. */
static size_t decode(const unsigned char *text, uint32_t *code)
{
    static const uint32_t least[] = { 0, 0, 0x80, 0x800, 0x10000 };
    *code = text[0];
    if (text[0] < 0x80)
        return 1;
    if (text[0] < 0xc0 || text[0] > 0xf4)
        return 0;
    size_t length = text[0] >= 0xf0 ? 4 : text[0] >= 0xe0 ? 3 : 2;
    uint32_t value = text[0] & (0x7fU >> length);
    for (size_t i = 1; i < length; i++) {
        if ((text[i] & 0xc0) != 0x80)
            return 0;
        value = value << 6 | (text[i] & 0x3fU);
    }
    if (value < least[length] || value > 0x10ffff || (value >= 0xd800 && value <= 0xdfff))
        return 0;
    *code = value;
    return length;
}

static char *clean(const char *text, bool spell_controls)
{
    struct jt_buffer out = { 0 };
    for (const unsigned char *at = (const unsigned char *)text; *at;) {
        uint32_t code;
        size_t length = decode(at, &code);
        bool control = code < 0x20 || (code >= 0x7f && code < 0xa0);
        bool direction = (code >= 0x2028 && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
        if (spell_controls && (control || direction))
            jt_buffer_printf(&out, control ? "\\x%02x" : "\\u%04x", code);
        else if (length)
            jt_buffer_add(&out, at, length);
        else
            jt_buffer_printf(&out, "%c%c", (int)(0xc0 | code >> 6), (int)(0x80 | (code & 0x3f)));
        at += length ? length : 1;
    }
    return jt_buffer_take(&out);
}

char *jt_text_utf8(const char *text)
{
    const unsigned char *at = (const unsigned char *)text;
    while (*at && *at < 0x80)
        at++;
    return *at ? clean(text, false) : jt_strdup(text);
}

char *jt_text_printable(const char *text)
{
    return clean(text, true);
}

bool jt_text_is_name(const char *text)
{
    size_t length = 0;
    for (char c; (c = text[length]); length++) /* strspn would build a table for each of every record's names */
        if (!(c >= 'a' && c <= 'z') && !(c >= 'A' && c <= 'Z') && !(c >= '0' && c <= '9') &&
            !(length && strchr("._-+[]", c)))
            return false;
    return length > 0 && length <= JT_NAME_MAX;
}

void jt_nearest_offer(struct jt_nearest *nearest, const char *known)
{
    size_t row[64], length = strlen(known), typed_length = strlen(nearest->typed);
    if (length >= JT_COUNT(row) || typed_length >= JT_COUNT(row))
        return;
    for (size_t j = 0; j < JT_COUNT(row); j++)
        row[j] = j;
    for (size_t i = 0; i < typed_length; i++) { /* edit distance, one row at a time */
        size_t diagonal = row[0]++;
        for (size_t j = 1; j <= length; j++) {
            size_t replace = diagonal + (nearest->typed[i] != known[j - 1]);
            size_t skip = (row[j] < row[j - 1] ? row[j] : row[j - 1]) + 1;
            diagonal = row[j];
            row[j] = replace < skip ? replace : skip;
        }
    }
    size_t distance = row[length];
    if (distance <= 1 + length / 4 && (!nearest->best || distance < nearest->distance)) {
        nearest->best = known;
        nearest->distance = distance;
    }
}

void jt_strings_push(struct jt_strings *strings, char *owned)
{
    *JT_PUSH(strings->items, strings->count) = owned;
}

void jt_strings_split(struct jt_strings *strings, const char *text, const char *separators)
{
    while (text && *text) {
        text += strspn(text, " \t");
        size_t span = strcspn(text, separators), length = span;
        while (length && strchr(" \t\r", text[length - 1]))
            length--;
        if (length)
            jt_strings_push(strings, jt_format("%.*s", (int)length, text));
        text += span + (text[span] != '\0');
    }
}

static int by_text(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

void jt_strings_sort_unique(struct jt_strings *strings)
{
    JT_SORT(strings->items, strings->count, by_text);
    size_t kept = 0;
    for (size_t i = 0; i < strings->count; i++) {
        if (kept && strcmp(strings->items[kept - 1], strings->items[i]) == 0)
            free(strings->items[i]);
        else
            strings->items[kept++] = strings->items[i];
    }
    strings->count = kept;
}

bool jt_strings_find(const struct jt_strings *sorted, const char *text)
{
    return sorted->count && bsearch(&text, sorted->items, sorted->count, sizeof *sorted->items, by_text);
}

char *jt_strings_join(const struct jt_strings *strings, const char *separator)
{
    struct jt_buffer out = { 0 };
    for (size_t i = 0; i < strings->count; i++)
        jt_buffer_printf(&out, "%s%s", i ? separator : "", strings->items[i]);
    return jt_buffer_take(&out);
}

void jt_strings_free(struct jt_strings *strings)
{
    for (size_t i = 0; i < strings->count; i++)
        free(strings->items[i]);
    free(strings->items);
    *strings = (struct jt_strings){ 0 };
}

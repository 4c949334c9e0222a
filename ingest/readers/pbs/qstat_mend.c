#include "ingest/readers/pbs/qstat_mend.h"

#include <string.h>

#define BLANKS " \t\r\n"
/* jansson refuses numbers that overflow a double, and half of a surrogate pair. */
#define STRING "\"(?:[^\"\\\\\\x00-\\x1f]++|\\\\[\"\\\\/bfnrt]|\\\\u(?:[dD][89abAB]..\\\\u)?[0-9a-fA-F]{4})*+\""
#define NUMBER "-?(?:0|[1-9]\\d{0,30})(?:\\.\\d+)?(?:[eE][-+]?\\d\\d?)?(?![\\w.])"
#define TOKENS "\\A(?:[\\s,:{}\\[\\]]|" STRING "|" NUMBER "|true|false|null)*+\\z"

static bool is_json_tokens(const char *text, size_t length)
{
    static GRegex *tokens;
    if (g_once_init_enter(&tokens))
        g_once_init_leave(&tokens, g_regex_new(TOKENS, G_REGEX_RAW | G_REGEX_OPTIMIZE, 0, NULL));
    return g_regex_match_full(tokens, text, (gssize)length, 0, 0, NULL, NULL);
}

/* What follows "name": at the start of the text, or NULL. */
static const char *value_of(const char *text)
{
    const char *end = *text == '"' ? strchr(text + 1, '"') : NULL;
    if (!end)
        return NULL;
    end += 1 + strspn(end + 1, " \t");
    return *end == ':' ? end + 1 + strspn(end + 1, " \t") : NULL;
}

static bool is_only(const char *text, const char *marks)
{
    const char *rest = jt_text_after(text, marks);
    return rest && !rest[strspn(rest, BLANKS)];
}

/* PBS puts a backslash before these in the values that it stores. Any other is the user's own. */
static void add_as_string(struct jt_buffer *line, const char *text, size_t length)
{
    jt_buffer_puts(line, "\"");
    for (const char *c = text; c < text + length; c++) {
        if (*c == '\\' && c + 1 < text + length && strchr("\\\",'", c[1]))
            c++;
        if (*c == '"' || *c == '\\' || (unsigned char)*c < ' ')
            jt_buffer_printf(line, "\\u%04x", *c);
        else
            jt_buffer_add(line, c, 1);
    }
    jt_buffer_puts(line, "\"");
}

/* Even a valid number would not keep its spelling: 1e5, or 2.10. */
static bool is_a_name(const char *member)
{
    static const char *const names[] = { "\"Job_Name\"", "\"Account_Name\"", "\"project\"", "\"queue\"",
                                         "\"euser\"" };
    for (size_t i = 0; i < JT_COUNT(names); i++)
        if (jt_text_after(member, names[i]))
            return true;
    return false;
}

static void mend_value(struct jt_buffer *line, const char *member, const char *value)
{
    size_t length = strlen(value);
    while (length && strchr(BLANKS, value[length - 1]))
        length--;
    bool comma = length && value[length - 1] == ',';
    length -= comma;
    bool bare = length && strcspn(value, "\"{}[],:" BLANKS) == length && !jt_text_after(value, "null");
    bool quoted = length >= 2 && *value == '"' && value[length - 1] == '"';
    bool keeps_spelling = bare && is_a_name(member);
    if (!keeps_spelling && (!(bare || quoted) || is_json_tokens(value, length)))
        return;
    g_autofree char *text = quoted ? g_strndup(value + 1, length - 2) : g_strndup(value, length);
    line->size = (size_t)(value - line->data);
    add_as_string(line, text, strlen(text));
    jt_buffer_puts(line, comma ? ",\n" : "\n");
}

void jt_qstat_mend_line(struct jt_qstat_mender *mender, struct jt_buffer *line)
{
    size_t indent = strspn(line->data, " \t");
    const char *text = line->data + indent;
    if (mender->in_environment) {
        mender->in_environment =
            indent > mender->indent || (mender->indent && !indent) || (!is_only(text, "}") && !is_only(text, "},"));
        if (mender->in_environment) {
            line->size = 0;
            jt_buffer_puts(line, "\n");
        }
        return;
    }
    const char *value = value_of(text);
    if (value && jt_text_after(text, "\"Variable_List\"") && is_only(value, "{"))
        *mender = (struct jt_qstat_mender){ true, indent };
    else if (value)
        mend_value(line, text, value);
}

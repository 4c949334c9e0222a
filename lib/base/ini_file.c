#include "lib/base/ini_file.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <ini.h>
#include <stdio.h>
#include <string.h>

#include "lib/base/file.h"
#include "lib/base/memory.h"
#include "lib/base/units.h"

/* Debian's inih lets a program lift the 200-byte line limit, which host lists exceed. Others may not. */
extern int ini_max_line __attribute__((weak));
enum { LINE_MAX_BYTES = 65536 };

struct parser {
    const char *next;
    int line;
    bool failed;
    char *section;
    jt_ini_handler *handler;
    void *context;
    struct jt_error *err;
};

static char *copy_trimmed(const char *text, const char *end)
{
    text += strspn(text, " \t");
    while (end > text && isblank((unsigned char)end[-1]))
        end--;
    return jt_format("%.*s", (int)(end - text), text);
}

/* inih neither reports empty sections nor keeps names of over 49 bytes, and rates files have both. */
static int enter_section(struct parser *p, const char *line)
{
    const char *close = strchr(line, ']');
    if (!close || !strchr(";#", close[1 + strspn(close + 1, " \t")]))
        return jt_fail(p->err, EINVAL, "a section's name must stand alone between [ and ]");
    free(p->section);
    p->section = copy_trimmed(line + 1, close);
    return p->handler(p->context, p->section, NULL, NULL, p->err);
}

/* Counts the lines as inih reads them. It would take an indented one for more of the value above. */
static char *next_line(char *line, int size, void *parser)
{
    struct parser *p = parser;
    if (p->failed || !*p->next)
        return NULL;
    const char *start = p->next + strspn(p->next, " \t");
    int length = (int)strcspn(start, "\r\n");
    snprintf(line, (size_t)size, "%.*s", length, start);
    p->next = start + length + (jt_text_after(start + length, "\r\n") ? 2 : start[length] != '\0');
    p->line++;
    if (length + 3 > size)
        p->failed = jt_fail(p->err, EINVAL, "the line is longer than %d bytes", size - 3) < 0;
    else if (*line == '[')
        p->failed = enter_section(p, line) < 0;
    return p->failed ? NULL : line;
}

/* Takes off quotes and a " # comment". inih knows no quotes, so it would cut a quoted value at its # too. */
static char *bare_value(const char *value)
{
    const char *close = *value == '"' || *value == '\'' ? strrchr(value + 1, *value) : NULL;
    if (close && strchr("#", close[1 + strspn(close + 1, " \t")]))
        return jt_format("%.*s", (int)(close - value - 1), value + 1);
    const char *end = value;
    while (*end && !(isblank((unsigned char)*end) && end[1] == '#'))
        end++;
    return copy_trimmed(value, end);
}

static int take_pair(void *parser, const char *section, const char *key, const char *value)
{
    (void)section;
    struct parser *p = parser;
    jt_autofree char *lower = jt_text_map(key, tolower), *bare = bare_value(value);
    p->failed = p->handler(p->context, p->section, lower, bare, p->err) < 0;
    return 1;
}

int jt_ini_parse(const char *name, const char *text, jt_ini_handler *handler, void *context, struct jt_error *err)
{
    /* Rates are stored as they were written, so stored ones can have the mark, and no-break spaces as blanks. */
    const char *after_mark = jt_text_after(text, JT_BYTE_ORDER_MARK);
    jt_autofree char *plain = jt_strdup(after_mark ? after_mark : text);
    for (char *at = strstr(plain, "\u00a0"); at; at = strstr(at, "\u00a0"))
        at[0] = at[1] = ' ';
    struct parser p = { plain, .section = jt_strdup(""), .handler = handler, .context = context, .err = err };
    if (&ini_max_line)
        ini_max_line = LINE_MAX_BYTES;
    int bad_line = ini_parse_stream(next_line, &p, take_pair, &p);
    free(p.section);
    if (bad_line) {
        jt_fail(err, EINVAL, "%s:%d: the line is neither \"key = value\" nor \"[section]\"", name, bad_line);
        return jt_hint(err, "Start comments with ; or #, and keep each value on one line.");
    }
    return p.failed ? jt_wrap(err, "%s:%d", name, p.line) : 0;
}

static int refuse_stray_bytes(void *encoding, const char *section, const char *key, const char *value,
                              struct jt_error *err)
{
    jt_autofree char *line = key ? jt_format("%s = %s", key, value) : jt_format("[%s]", section);
    if (!strstr(line, JT_REPLACEMENT))
        return 0;
    jt_fail(err, EILSEQ, "the line has bytes that are not %s", (const char *)encoding);
    return jt_hint(err, JT_ENCODING_HINT);
}

char *jt_ini_load(const char *path, const char *encoding, struct jt_error *err)
{
    jt_auto(jt_buffer) raw = { 0 };
    const char *shown = encoding ? encoding : "UTF-8";
    if (jt_file_read(AT_FDCWD, path, JT_MIB, &raw, err) < 0)
        return NULL;
    jt_auto(jt_buffer) decoded = jt_decode(encoding, raw.data, raw.size);
    if (strlen(decoded.data) != decoded.size) {
        jt_fail(err, EILSEQ, "%s is not a text file in %s", path, shown);
        jt_hint(err, JT_ENCODING_HINT);
        return NULL;
    }
    jt_autofree char *text = jt_text_utf8(decoded.data);
    if (strstr(text, JT_REPLACEMENT) && jt_ini_parse(path, text, refuse_stray_bytes, (void *)shown, err) < 0)
        return NULL;
    return jt_strdup(text);
}

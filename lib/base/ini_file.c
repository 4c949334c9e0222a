#include "lib/base/ini_file.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <iconv.h>
#include <ini.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "lib/base/file.h"
#include "lib/base/memory.h"
#include "lib/base/units.h"

/* Debian's inih lets a program lift the 200-byte line limit, which host lists exceed. Others may not. */
extern int ini_max_line __attribute__((weak));
enum { LINE_MAX_BYTES = 65536 };

struct parser {
    const char *next;
    int line, failed_line;
    char *section;
    jt_ini_handler *handler;
    void *context;
    struct jt_error *err;
};

static char *from_utf16(const struct jt_buffer *raw)
{
    size_t in_left = raw->size, out_left = raw->size * 2;
    char *text = jt_alloc(out_left + 1, 1), *in = raw->data, *out = text;
    iconv_t converter = iconv_open("UTF-8", "UTF-16");
    bool opened = (intptr_t)converter != -1;
    if (!opened || iconv(converter, &in, &in_left, &out, &out_left) == (size_t)-1 || text + strlen(text) != out) {
        free(text);
        text = NULL;
    }
    if (opened)
        iconv_close(converter);
    return text;
}

char *jt_ini_load(const char *path, struct jt_error *err)
{
    struct jt_buffer raw = { 0 };
    char *text = NULL;
    if (jt_file_read(AT_FDCWD, path, JT_MIB, &raw, err) == 0) {
        if (jt_text_after(raw.data, "\xff\xfe") || jt_text_after(raw.data, "\xfe\xff"))
            text = from_utf16(&raw);
        else if (strlen(raw.data) == raw.size)
            text = jt_text_utf8(raw.data);
        if (!text) {
            jt_fail(err, EINVAL, "%s is not a text file", path);
            jt_hint(err, "Save it as UTF-8.");
        }
    }
    jt_buffer_free(&raw);
    return text;
}

static char *stop(struct parser *p)
{
    p->failed_line = p->line;
    return NULL;
}

/* inih neither reports empty sections nor keeps long section names, so they are noted on the way in. */
static int enter_section(struct parser *p, const char *line)
{
    const char *close = strchr(line, ']'), *name = line + 1 + strspn(line + 1, " \t");
    const char *rest = close ? close + 1 + strspn(close + 1, " \t") : "";
    if (!close || (*rest && *rest != ';' && *rest != '#'))
        return jt_fail(p->err, EINVAL, "a section's name must stand alone between [ and ]");
    while (close > name && isblank((unsigned char)close[-1]))
        close--;
    free(p->section);
    p->section = jt_format("%.*s", (int)(close - name), name);
    return p->handler(p->context, p->section, NULL, NULL, p->err);
}

/* Hands inih one line without its indent, which it would take for the continuation of a value. */
static char *next_line(char *line, int size, void *stream)
{
    struct parser *p = stream;
    if (p->failed_line || !*p->next)
        return NULL;
    p->line++;
    const char *start = p->next + strspn(p->next, " \t");
    size_t length = strcspn(start, "\r\n");
    if (length + 3 > (size_t)size) {
        jt_fail(p->err, EINVAL, "the line is longer than %d bytes", size - 3);
        return stop(p);
    }
    snprintf(line, (size_t)size, "%.*s", (int)length, start);
    p->next = start + length + (jt_text_after(start + length, "\r\n") ? 2 : start[length] != '\0');
    return line[0] == '[' && enter_section(p, line) < 0 ? stop(p) : line;
}

/* The value without a trailing " # comment", which inih keeps, and without enclosing quotes. */
static char *bare_value(const char *value)
{
    size_t length = strlen(value);
    const char *close = *value == '"' || *value == '\'' ? strrchr(value + 1, *value) : NULL;
    const char *rest = close ? close + 1 + strspn(close + 1, " \t") : NULL;
    if (rest && (!*rest || *rest == '#'))
        return jt_format("%.*s", (int)(close - value - 1), value + 1);
    for (size_t i = 1; i < length; i++)
        if (value[i] == '#' && isblank((unsigned char)value[i - 1]))
            length = i;
    while (length && isblank((unsigned char)value[length - 1]))
        length--;
    return jt_format("%.*s", (int)length, value);
}

static int take_pair(void *user, const char *section, const char *key, const char *value)
{
    (void)section;
    struct parser *p = user;
    char *lower = jt_strdup(key), *bare = bare_value(value);
    for (char *c = lower; *c; c++)
        *c = (char)tolower((unsigned char)*c);
    if (p->handler(p->context, p->section, lower, bare, p->err) < 0)
        stop(p);
    free(lower);
    free(bare);
    return 1;
}

/* Without a byte order mark, and with spaces for the no-break spaces that come with text pasted from a page. */
static char *plain_text(const char *text)
{
    const char *after_mark = jt_text_after(text, "\xef\xbb\xbf");
    char *plain = jt_strdup(after_mark ? after_mark : text);
    for (char *at = plain; (at = strstr(at, "\xc2\xa0"));)
        at[0] = at[1] = ' ';
    return plain;
}

int jt_ini_parse(const char *name, const char *text, jt_ini_handler *handler, void *context, struct jt_error *err)
{
    char *plain = plain_text(text);
    struct parser p = {
        .next = plain, .section = jt_strdup(""), .handler = handler, .context = context, .err = err
    };
    if (&ini_max_line)
        ini_max_line = LINE_MAX_BYTES;
    int bad_line = ini_parse_stream(next_line, &p, take_pair, &p);
    free(p.section);
    free(plain);
    if (bad_line) {
        jt_fail(err, EINVAL, "%s:%d: the line is neither \"key = value\" nor \"[section]\"", name, bad_line);
        return jt_hint(err, "Start comments with ; or #, and keep each value on one line.");
    }
    return p.failed_line ? jt_wrap(err, "%s:%d", name, p.failed_line) : 0;
}

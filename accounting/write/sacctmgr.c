#include "accounting/write/sacctmgr.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "accounting/write/accounts.h"
#include "ingest/readers/slurm/sacct_layout.h"

enum column { ACCOUNT, PARENT, USER, COORDINATORS, COLUMNS };

struct reading {
    struct jt_sacct_layout layout; /* only its delimiter and quoting are used */
    char delimiter;                /* of the latest header */
    size_t width;                  /* of the latest header; 0 before the first */
    unsigned place[COLUMNS];       /* from 1; 0 if the header lacks it */
    json_t *changes, *parents;
};

static bool read_header(struct reading *reading, const struct jt_sacct_pieces *fields)
{
    static const struct {
        const char *title;
        enum column column;
    } titles[] = { { "Account", ACCOUNT },          { "Par Name", PARENT }, { "ParentName", PARENT },
                   { "Parent Name", PARENT },       { "User", USER },       { "Coord Accounts", COORDINATORS },
                   { "Coordinators", COORDINATORS } };
    unsigned place[COLUMNS] = { 0 };
    for (unsigned f = 0; f < fields->count; f++)
        for (size_t t = 0; t < JT_COUNT(titles); t++)
            if (g_ascii_strcasecmp(fields->items[f], titles[t].title) == 0)
                place[titles[t].column] = f + 1;
    if (!place[ACCOUNT] || !(place[PARENT] || place[USER] || place[COORDINATORS]))
        return false;
    memcpy(reading->place, place, sizeof place);
    reading->width = fields->count;
    return true;
}

static int read_row(struct reading *reading, const struct jt_sacct_pieces *fields, struct jt_error *err)
{
    size_t filled = 0;
    for (size_t f = 0; f < fields->count; f++)
        filled += *fields->items[f] != '\0';
    if (!filled) /* a spreadsheet's empty row */
        return 0;
    if (fields->count != reading->width)
        return jt_fail(err, EINVAL, "%zu fields, where the header has %zu", fields->count, reading->width);
    const char *value[COLUMNS];
    for (size_t c = 0; c < COLUMNS; c++) {
        value[c] = reading->place[c] ? fields->items[reading->place[c] - 1] : "";
        if (!g_utf8_validate(value[c], -1, NULL) || strstr(value[c], JT_REPLACEMENT)) {
            jt_fail(err, EILSEQ, "\"%.60s\" has bytes that are not text", value[c]);
            return jt_hint(err, JT_ENCODING_HINT);
        }
    }
    if (!*value[ACCOUNT])
        return jt_fail(err, EINVAL, "the account is empty");
    if (*value[USER]) {
        jt_account_change(reading->changes, value[ACCOUNT], "member", value[USER], true);
    } else if (*value[PARENT]) {
        const char *earlier = json_string_value(json_object_get(reading->parents, value[ACCOUNT]));
        if (earlier && !jt_text_equal(earlier, value[PARENT]))
            return jt_fail(err, EINVAL, "account %s has two parents, %s and %s", value[ACCOUNT], earlier,
                           value[PARENT]);
        json_object_set_new(reading->parents, value[ACCOUNT], json_string(value[PARENT]));
        jt_account_change(reading->changes, value[ACCOUNT], "parent", value[PARENT], true);
    }
    jt_auto(jt_strings) names = { 0 };
    jt_strings_split(&names, value[COORDINATORS], ",");
    for (size_t i = 0; i < names.count; i++)
        jt_account_change(reading->changes, value[ACCOUNT], "coordinator", names.items[i], true);
    return 0;
}

static struct jt_sacct_pieces split(struct reading *reading, char delimiter, const char *text)
{
    reading->layout.delimiter[0] = delimiter;
    struct jt_sacct_pieces fields = jt_sacct_split(&reading->layout, text);
    for (size_t f = 0; f < fields.count; f++)
        g_strstrip(fields.items[f]);
    return fields;
}

/* Lines above the first header are passed over, and so are commands and those without the header's delimiter. */
static int read_line(struct reading *reading, const struct jt_line *line, struct jt_error *err)
{
    if (strstr(line->text, "sacctmgr "))
        return 0;
    for (const char *delimiter = "|\t;,"; *delimiter; delimiter++) {
        jt_auto(jt_sacct_pieces) titles = split(reading, *delimiter, line->text);
        if (read_header(reading, &titles)) {
            reading->delimiter = *delimiter;
            return 0;
        }
    }
    if (!reading->width || !strchr(line->text, reading->delimiter))
        return 0;
    jt_auto(jt_sacct_pieces) fields = split(reading, reading->delimiter, line->text);
    return read_row(reading, &fields, err);
}

static int read_lines(struct jt_input *input, json_t *changes, struct jt_error *err)
{
    json_auto_t *parents = json_object();
    struct reading reading = { .layout.quoted = true, .changes = changes, .parents = parents };
    struct jt_line line;
    int more;
    while ((more = jt_input_line(input, &line, err)) > 0)
        if (read_line(&reading, &line, err) < 0)
            return jt_wrap(err, "%s:%" PRId64, jt_input_name(input), line.number);
    if (more < 0 || reading.width)
        return more;
    return jt_fail(err, EINVAL, "%s has no header with Account and one of User, ParentName and Coordinators",
                   jt_input_name(input));
}

int jt_sacctmgr_read(const char *path, const char *encoding, json_t *changes, struct jt_error *err)
{
    g_autoptr(jt_input) input = jt_input_open(path, encoding, err);
    if (!input)
        return -1;
    if (read_lines(input, changes, err) == 0)
        return 0;
    if (err->errnum != EILSEQ)
        jt_hint(err, "Use: sacctmgr -P show assoc cluster=NAME format=Account,ParentName,User; "
                     "sacctmgr -P show account withcoord format=Account,Coordinators");
    return -1;
}

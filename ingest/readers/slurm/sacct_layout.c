#include "ingest/readers/slurm/sacct_layout.h"

#include <errno.h>
#include <string.h>

#define LETTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"

/* Columns that are not used are here too: their shapes show where a free text ends. */
static const char *const names_by_kind[] = {
    [JT_SACCT_IS_LABEL] = " cluster user account partition qos reservation group reqmem maxrss averss ",
    [JT_SACCT_IS_FREE] = (" jobname comment admincomment systemcomment submitline workdir extra wckey container "
                          "stdin stdout stderr "),
    [JT_SACCT_IS_FEATURES] = " constraints licenses ",
    [JT_SACCT_IS_HOSTS] = " nodelist flags reqgres allocgres ",
    [JT_SACCT_IS_NOTHING] = "",
    [JT_SACCT_IS_ID] = " jobid jobidraw ",
    [JT_SACCT_IS_TIME] = " submit eligible start end ",
    [JT_SACCT_IS_DURATION] = " elapsed suspended timelimit totalcpu usercpu systemcpu cputime ",
    [JT_SACCT_IS_NUMBER] = " uid gid elapsedraw timelimitraw nnodes ncpus ntasks reqcpus reqnodes cputimeraw ",
    [JT_SACCT_IS_STATE] = " state ",
    [JT_SACCT_IS_EXIT] = " exitcode derivedexitcode ",
    [JT_SACCT_IS_TRES] = " alloctres reqtres ",
};

static char *closing_quote(char *text)
{
    char *end = strchr(text + 1, '"');
    while (end && end[1] == '"')
        end = strchr(end + 2, '"');
    return end;
}

/* A program that writes CSV with sacct's own delimiter still quotes such a value. Quotes that users put in two
 * values must not join them. */
static bool encloses_line_break(char *text, const char *delimiter)
{
    const char *end = closing_quote(text);
    size_t length = end ? (size_t)(end - text) : 0;
    return memchr(text, '\n', length) && !memmem(text, length, delimiter, strlen(delimiter));
}

/* Unquotes a field in place, and returns what follows it. NULL if the quotes do not enclose a whole field. */
static char *unquote(char *text, const char *delimiter)
{
    char *end = closing_quote(text), *to = text;
    if (!end || (end[1] && !jt_text_after(end + 1, delimiter)))
        return NULL;
    for (const char *from = text + 1; from < end; from += *from == '"' ? 2 : 1)
        *to++ = *from;
    *to = '\0';
    return end + 1;
}

static struct jt_sacct_pieces split_at_delimiters(const struct jt_sacct_layout *layout, const char *text)
{
    struct jt_sacct_pieces pieces = { .text = jt_strdup(text) };
    size_t length = strlen(layout->delimiter), room = 0;
    for (char *at = pieces.text;; at += length) {
        if (pieces.count == room) {
            room = 2 * room + 64;
            pieces.items = jt_resize(pieces.items, room * sizeof *pieces.items);
        }
        if (layout->padded && at[strspn(at, " ")] == '"')
            at += strspn(at, " ");
        pieces.items[pieces.count++] = at;
        char *end = NULL;
        if (*at == '"') {
            pieces.open_quote = !closing_quote(at);
            end = layout->quoted || encloses_line_break(at, layout->delimiter) ? unquote(at, layout->delimiter)
                                                                               : NULL;
        }
        if (!end)
            end = length == 1 ? strchr(at, *layout->delimiter) : strstr(at, layout->delimiter);
        if (!end || !*end)
            return pieces;
        *end = '\0';
        at = end;
    }
}

/* Where a cell ends, or the line if that is first. sacct counts bytes, but a file that was converted from another
 * encoding lines up by characters. A number or duration that is too wide pushes the rest of the row along. */
static char *cell_end(const struct jt_sacct_column *column, char *at, bool by_characters)
{
    char *end = at;
    for (size_t taken = 0; *end && taken < column->width; taken++) {
        end++;
        while (by_characters && (*end & 0xc0) == 0x80)
            end++;
    }
    bool may_push = column->kind == JT_SACCT_IS_NUMBER || column->kind == JT_SACCT_IS_DURATION ||
                    (column->kind == JT_SACCT_IS_LABEL && column->field < 0);
    return may_push && g_ascii_isdigit(*at) ? end + strcspn(end, " ") : end;
}

/* Only such cells can be missing because an editor trimmed the line. */
static bool may_be_blank(const struct jt_sacct_column *column)
{
    static const enum jt_sacct_field always_filled[] = { JT_SACCT_STATE, JT_SACCT_CPUS, JT_SACCT_ELAPSED,
                                                         JT_SACCT_ELAPSED_CLOCK };
    for (size_t i = 0; i < JT_COUNT(always_filled); i++)
        if (column->field == (int)always_filled[i])
            return false;
    return column->kind != JT_SACCT_IS_ID && column->kind != JT_SACCT_IS_TIME;
}

/* A line that does not line up gives fewer pieces than there are columns. */
static struct jt_sacct_pieces split_by_widths(const struct jt_sacct_layout *layout, const char *text,
                                              bool by_characters)
{
    struct jt_sacct_pieces pieces = { jt_alloc(layout->count, sizeof *pieces.items), .text = jt_strdup(text) };
    char *at = pieces.text + MIN(strspn(text, " "), layout->indent);
    for (const struct jt_sacct_column *column = layout->columns; pieces.count < layout->count; column++) {
        if (!*at && pieces.count && !may_be_blank(column))
            break;
        char *end = cell_end(column, at, by_characters);
        bool is_last = pieces.count + 1 == layout->count;
        if (is_last ? end[strspn(end, " ")] != '\0' : *end && *end != ' ') {
            pieces.items[pieces.count] = at;
            pieces.count += !pieces.count;
            break;
        }
        pieces.items[pieces.count++] = at;
        bool ends_within = *at && (size_t)(end - at) < column->width;
        at = *end ? end + 1 : end;
        *end = '\0';
        if (ends_within && column->kind == JT_SACCT_IS_FREE) /* at a newline in a name */
            break;
    }
    return pieces;
}

struct jt_sacct_pieces jt_sacct_split(const struct jt_sacct_layout *layout, const char *text)
{
    if (!layout->fixed)
        return split_at_delimiters(layout, text);
    struct jt_sacct_pieces pieces = split_by_widths(layout, text, false);
    if (pieces.count == layout->count || g_str_is_ascii(text))
        return pieces;
    jt_sacct_pieces_free(&pieces);
    return split_by_widths(layout, text, true);
}

void jt_sacct_pieces_free(struct jt_sacct_pieces *pieces)
{
    free(pieces->items);
    free(pieces->text);
}

/* Returns whether the name is a known one. */
static bool add_column(struct jt_sacct_layout *layout, const char *name)
{
    struct jt_sacct_column *column = &layout->columns[layout->count++];
    *column = (struct jt_sacct_column){ .field = -1, .kind = JT_SACCT_IS_LABEL };
    g_snprintf(column->name, sizeof column->name, "%.*s", (int)strcspn(name, "%"), name); /* JobName%30 */
    name = column->name;
    if (!*name)
        return false;
    if (g_ascii_strcasecmp(name, "AllocCPUS") == 0)
        name = "NCPUS";
    if (g_ascii_strcasecmp(name, "AllocNodes") == 0)
        name = "NNodes";
    for (int field = 0; field < JT_SACCT_FIELD_COUNT; field++)
        if (g_ascii_strcasecmp(name, jt_sacct_field_names[field]) == 0)
            column->field = field;
    g_autofree char *word = jt_format(" %s ", name);
    bool usage = strcasestr(word, " tresusage") == word;
    for (size_t kind = 0; kind < JT_COUNT(names_by_kind); kind++)
        if (strcasestr(names_by_kind[kind], word) || (usage && kind == JT_SACCT_IS_TRES)) {
            column->kind = (enum jt_sacct_kind)kind;
            return true;
        }
    return false;
}

bool jt_sacct_layout_has(const struct jt_sacct_layout *layout, enum jt_sacct_field field)
{
    for (size_t i = 0; i < layout->count; i++)
        if (layout->columns[i].field == (int)field)
            return true;
    return false;
}

static void start_layout(struct jt_sacct_layout *layout, const struct jt_read_options *options)
{
    layout->options = options;
    layout->count = layout->indent = 0;
    layout->fixed = layout->quoted = layout->padded = false;
}

void jt_sacct_layout_set_delimiter(struct jt_sacct_layout *layout, const char *delimiter)
{
    g_strlcpy(layout->delimiter, jt_text_equal(delimiter, "\\t") ? "\t" : delimiter, sizeof layout->delimiter);
    layout->quoted = strstr(",;\t", layout->delimiter);
}

/* The delimiter is what stands between the first two names. */
static bool find_delimiter(struct jt_sacct_layout *layout, const char *line)
{
    const char *name = line + strcspn(line, LETTERS), *after = name + strspn(name, LETTERS);
    char found[sizeof layout->delimiter] = "";
    size_t length = 0;
    for (; *after && !g_ascii_isalpha(*after); after++) {
        if ((g_ascii_isdigit(*after) && (!length || *found != '|')) || length == sizeof found - 1)
            return false;
        if (*after != ' ' && *after != '"')
            found[length++] = *after;
    }
    jt_sacct_layout_set_delimiter(layout, length ? found : " ");
    return *after;
}

/* A nameless column is ignored, as pandas' index is, but the one after the last delimiter must be empty. */
static bool read_names(struct jt_sacct_layout *layout, const char *line, bool edited)
{
    size_t known = 0;
    bool by_widths = *layout->delimiter == ' ' && !layout->options->delimiter;
    const char *first = strstr(line, layout->delimiter);
    layout->count = 0;
    layout->quoted |= strchr(line, '"') != NULL;
    layout->padded = !by_widths && first && first[strlen(layout->delimiter)] == ' ';
    jt_auto(jt_sacct_pieces) names = jt_sacct_split(layout, line);
    for (size_t i = 0; i < names.count; i++) {
        char *name = g_strstrip(names.items[i]), *kept = name;
        const char *prefix_end = edited && !i ? strrchr(name, ':') : NULL; /* grep's */
        for (const char *c = prefix_end ? prefix_end + 1 : name; edited && *c; c++)
            if (!strchr(" _-.#", *c))
                *kept++ = *c;
        if (edited)
            *kept = '\0';
        if ((!edited && name[strspn(name, LETTERS)]) || layout->count == JT_SACCT_COLUMNS_MAX)
            return false;
        if (*name || !by_widths)
            known += add_column(layout, name);
    }
    if (layout->count && !*layout->columns[layout->count - 1].name)
        layout->columns[layout->count - 1].kind = JT_SACCT_IS_NOTHING;
    layout->fixed = by_widths;
    bool has_id = jt_sacct_layout_has(layout, JT_SACCT_JOB_ID) || jt_sacct_layout_has(layout, JT_SACCT_RAW_ID);
    return has_id ? known >= 2 : known >= 3 && !edited;
}

bool jt_sacct_layout_from_header(struct jt_sacct_layout *layout, const char *line,
                                 const struct jt_read_options *options)
{
    if (g_ascii_isdigit(*line))
        return false;
    start_layout(layout, options);
    if (options->delimiter)
        jt_sacct_layout_set_delimiter(layout, options->delimiter);
    else if (!find_delimiter(layout, line))
        return false;
    char allowed[sizeof LETTERS + sizeof layout->delimiter + 4];
    stpcpy(stpcpy(allowed, LETTERS " \t\""), layout->delimiter);
    if (line[strspn(line, allowed)]) /* the quick way out for a row */
        return false;
    return read_names(layout, line, false);
}

bool jt_sacct_layout_from_edited_header(struct jt_sacct_layout *layout, const char *line,
                                        const struct jt_read_options *options)
{
    const char *const usual[] = { "|", "\t", ";", ",", NULL }, *const given[] = { options->delimiter, NULL };
    if (strchr(line, '=') || strstr(line, "sacct ") || strstr(line, " -o ")) /* a command */
        return false;
    for (const char *const *delimiter = options->delimiter ? given : usual; *delimiter; delimiter++) {
        start_layout(layout, options);
        jt_sacct_layout_set_delimiter(layout, *delimiter);
        if (read_names(layout, line, true))
            return true;
    }
    return false;
}

/* sacct cuts a name to its column's width, as in TimelimitR. */
static const char *whole_name(const char *name, size_t width)
{
    const char *found = NULL;
    for (size_t field = 0; strlen(name) == width && field < JT_SACCT_FIELD_COUNT; field++) {
        if (g_ascii_strncasecmp(jt_sacct_field_names[field], name, width) != 0)
            continue;
        if (found)
            return name;
        found = jt_sacct_field_names[field];
    }
    return found ? found : name;
}

bool jt_sacct_layout_from_dashes(struct jt_sacct_layout *layout, const char *names, const char *dashes,
                                 const struct jt_read_options *options)
{
    jt_auto(jt_strings) words = { 0 }, rules = { 0 };
    jt_strings_split(&words, names, " ");
    jt_strings_split(&rules, dashes, " ");
    if (dashes[strspn(dashes, "- ")] || words.count != rules.count || words.count > JT_SACCT_COLUMNS_MAX)
        return false;
    start_layout(layout, options);
    jt_sacct_layout_set_delimiter(layout, " ");
    layout->fixed = layout->padded = true;
    layout->indent = strspn(dashes, " ");
    for (size_t i = 0; i < words.count; i++) {
        size_t width = strlen(rules.items[i]);
        add_column(layout, whole_name(words.items[i], width));
        layout->columns[i].width = width;
    }
    return true;
}

int jt_sacct_layout_from_list(struct jt_sacct_layout *layout, const struct jt_read_options *options,
                              struct jt_error *err)
{
    jt_auto(jt_strings) names = { 0 };
    start_layout(layout, options);
    jt_strings_split(&names, options->columns, ",| ");
    if (names.count > JT_SACCT_COLUMNS_MAX)
        return jt_fail(err, EINVAL, "--columns names more than %d columns", JT_SACCT_COLUMNS_MAX);
    for (size_t i = 0; i < names.count; i++) {
        struct jt_nearest nearest = { .typed = names.items[i] };
        if (add_column(layout, names.items[i]))
            continue;
        for (size_t field = 0; field < JT_SACCT_FIELD_COUNT; field++)
            jt_nearest_offer(&nearest, jt_sacct_field_names[field]);
        if (nearest.best && nearest.distance == 1) {
            jt_fail(err, EINVAL, "--columns has \"%.40s\", which is no field of sacct", names.items[i]);
            return jt_hint(err, "Did you mean %s?", nearest.best);
        }
    }
    return 0;
}

bool jt_sacct_layout_equal(const struct jt_sacct_layout *a, const struct jt_sacct_layout *b)
{
    bool equal = a->count == b->count && a->indent == b->indent && strcmp(a->delimiter, b->delimiter) == 0;
    for (size_t i = 0; equal && i < a->count; i++)
        equal = a->columns[i].field == b->columns[i].field && a->columns[i].kind == b->columns[i].kind &&
                a->columns[i].width == b->columns[i].width;
    return equal;
}

int jt_sacct_layout_check(const struct jt_sacct_layout *layout, struct jt_error *err)
{
    jt_auto(jt_buffer) missing = { 0 };
    bool start = jt_sacct_layout_has(layout, JT_SACCT_START), end = jt_sacct_layout_has(layout, JT_SACCT_END);
    bool cpus = jt_sacct_layout_has(layout, JT_SACCT_CPUS) || jt_sacct_layout_has(layout, JT_SACCT_TRES);
    bool cpu_time =
        jt_sacct_layout_has(layout, JT_SACCT_CPU_TIME) || jt_sacct_layout_has(layout, JT_SACCT_CPU_TIME_CLOCK);
    bool elapsed = jt_sacct_layout_has(layout, JT_SACCT_ELAPSED) ||
                   jt_sacct_layout_has(layout, JT_SACCT_ELAPSED_CLOCK) ||
                   (cpu_time && jt_sacct_layout_has(layout, JT_SACCT_CPUS));
    if (!jt_sacct_layout_has(layout, JT_SACCT_JOB_ID) && !jt_sacct_layout_has(layout, JT_SACCT_RAW_ID))
        jt_buffer_puts(&missing, ", JobID");
    if (!start && !(elapsed && (end || jt_sacct_layout_has(layout, JT_SACCT_SUBMIT))))
        jt_buffer_puts(&missing, ", Start");
    if (!end && !(elapsed && jt_sacct_layout_has(layout, JT_SACCT_STATE)))
        jt_buffer_puts(&missing, elapsed ? ", End or State" : ", End");
    if (!cpus && !cpu_time)
        jt_buffer_puts(&missing, ", NCPUS or AllocTRES");
    if (!missing.size)
        return 0;
    return jt_sacct_fail(err, "needed columns are missing: %s", missing.data + strlen(", "));
}

bool jt_sacct_has_secret_delimiter(const struct jt_sacct_layout *layout)
{
    return strpbrk(layout->delimiter, "0123456789");
}

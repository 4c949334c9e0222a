#include "ingest/readers/slurm/sacct_layout.h"

#include <errno.h>
#include <string.h>

#define LETTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
#define DIGITS "0123456789"

enum { PIECES_MAX = 16384 };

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

/* Unquotes a field in place, and returns what follows it. NULL if the quotes do not enclose a whole field. */
static char *unquote(char *text, const char *delimiter)
{
    char *end = strchr(text + 1, '"'), *to = text;
    while (end && end[1] == '"')
        end = strchr(end + 2, '"');
    if (!end || (end[1] && !jt_text_after(end + 1, delimiter)))
        return NULL;
    for (const char *from = text + 1; from < end; from += *from == '"' ? 2 : 1)
        *to++ = *from;
    *to = '\0';
    return end + 1;
}

struct jt_sacct_pieces jt_sacct_split(const struct jt_sacct_layout *layout, const char *text)
{
    struct jt_sacct_pieces pieces = { .text = jt_strdup(text) };
    size_t length = strlen(layout->delimiter), room = 0;
    for (char *at = pieces.text;; at += length) {
        if (pieces.count == room) {
            room = 2 * room + 64;
            pieces.items = jt_resize(pieces.items, room * sizeof *pieces.items);
        }
        pieces.items[pieces.count++] = at;
        char *end = layout->quoted && *at == '"' ? unquote(at, layout->delimiter) : NULL;
        if (!end)
            end = length == 1 ? strchr(at, *layout->delimiter) : strstr(at, layout->delimiter);
        if (!end || !*end)
            return pieces;
        *end = '\0';
        at = end;
    }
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
    *column = (struct jt_sacct_column){ .field = -1, .kind = *name ? JT_SACCT_IS_LABEL : JT_SACCT_IS_NOTHING };
    g_snprintf(column->name, sizeof column->name, "%.*s", (int)strcspn(name, "%"), name); /* JobName%30 */
    name = column->name;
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

static bool has(const struct jt_sacct_layout *layout, enum jt_sacct_field field)
{
    for (size_t i = 0; i < layout->count; i++)
        if (layout->columns[i].field == (int)field)
            return true;
    return false;
}

/* The delimiter is what stands between the first two names. */
static bool find_delimiter(struct jt_sacct_layout *layout, const char *line)
{
    const char *name = line + strcspn(line, LETTERS), *after = name + strspn(name, LETTERS);
    size_t length = 0;
    for (; *after && !g_ascii_isalpha(*after); after++) {
        if ((g_ascii_isdigit(*after) && (!length || *layout->delimiter != '|')) ||
            length == sizeof layout->delimiter - 1)
            return false;
        if (*after != ' ' && *after != '"')
            layout->delimiter[length++] = *after;
    }
    g_strlcpy(layout->delimiter + length, length ? "" : " ", sizeof layout->delimiter - length);
    layout->quoted = strchr(line, '"') || strstr(",;\t", layout->delimiter);
    return *after;
}

bool jt_sacct_layout_from_header(struct jt_sacct_layout *layout, const char *line)
{
    size_t known = 0;
    layout->count = 0;
    if (g_ascii_isdigit(*line) || !find_delimiter(layout, line))
        return false;
    char allowed[sizeof LETTERS + sizeof layout->delimiter + 4];
    stpcpy(stpcpy(allowed, LETTERS " \t\""), layout->delimiter);
    if (line[strspn(line, allowed)]) /* the quick way out for a row */
        return false;
    jt_auto(jt_sacct_pieces) names = jt_sacct_split(layout, line);
    for (size_t i = 0; i < names.count; i++) {
        char *name = g_strstrip(names.items[i]);
        if (name[strspn(name, LETTERS)] || layout->count == JT_SACCT_COLUMNS_MAX)
            return false;
        if (*name || *layout->delimiter != ' ')
            known += add_column(layout, name);
    }
    return known >= (has(layout, JT_SACCT_JOB_ID) || has(layout, JT_SACCT_RAW_ID) ? 2 : 3);
}

/* Takes the first usual delimiter that gives one of the first lines enough fields. */
static void guess_delimiter(struct jt_sacct_layout *layout, const char *head)
{
    enum { LINES_TRIED = 40 };
    static const char *const usual[] = { "|~|", "|", "\t", ";", "," };
    g_auto(GStrv) lines = g_strsplit(head, "\n", LINES_TRIED + 1);
    size_t found = 0, empty_ends = 0;
    for (size_t i = 0; !found && i < JT_COUNT(usual); i++) {
        g_strlcpy(layout->delimiter, usual[i], sizeof layout->delimiter);
        layout->quoted = *usual[i] != '|';
        for (size_t line = 0; line < LINES_TRIED && lines[line]; line++) {
            jt_auto(jt_sacct_pieces) pieces = jt_sacct_split(layout, lines[line]);
            found += pieces.count >= layout->count;
            empty_ends += pieces.count > layout->count && !*pieces.items[pieces.count - 1];
        }
    }
    if (!found) {
        g_strlcpy(layout->delimiter, "|", sizeof layout->delimiter);
        layout->quoted = false;
    } else if (empty_ends == found) {
        add_column(layout, "");
    }
}

int jt_sacct_layout_from_list(struct jt_sacct_layout *layout, const char *list, const char *head,
                              struct jt_error *err)
{
    jt_auto(jt_strings) names = { 0 };
    layout->count = 0;
    jt_strings_split(&names, list, ",| ");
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
    guess_delimiter(layout, head);
    return 0;
}

bool jt_sacct_layout_equal(const struct jt_sacct_layout *a, const struct jt_sacct_layout *b)
{
    bool equal = a->count == b->count && strcmp(a->delimiter, b->delimiter) == 0;
    for (size_t i = 0; equal && i < a->count; i++)
        equal = a->columns[i].field == b->columns[i].field && a->columns[i].kind == b->columns[i].kind;
    return equal;
}

int jt_sacct_layout_check(const struct jt_sacct_layout *layout, struct jt_error *err)
{
    if (*layout->delimiter == ' ')
        return jt_sacct_fail(err, "this is sacct's fixed-width output, which cuts values short");
    jt_auto(jt_buffer) missing = { 0 };
    bool elapsed = has(layout, JT_SACCT_ELAPSED) || has(layout, JT_SACCT_ELAPSED_CLOCK);
    if (!has(layout, JT_SACCT_JOB_ID) && !has(layout, JT_SACCT_RAW_ID))
        jt_buffer_puts(&missing, ", JobID");
    if (!has(layout, JT_SACCT_START))
        jt_buffer_puts(&missing, ", Start");
    if (!has(layout, JT_SACCT_END) && !(elapsed && has(layout, JT_SACCT_STATE)))
        jt_buffer_puts(&missing, ", End");
    if (!has(layout, JT_SACCT_CPUS) && !has(layout, JT_SACCT_TRES))
        jt_buffer_puts(&missing, ", NCPUS or AllocTRES");
    if (!missing.size)
        return 0;
    return jt_sacct_fail(err, "needed columns are missing: %s", missing.data + strlen(", "));
}

static bool is_id(const char *text)
{
    const char *rest = text + strspn(text, DIGITS);
    if (rest == text)
        return false;
    if (jt_text_after(rest, "_["))
        return true;
    if ((*rest == '_' || *rest == '+') && g_ascii_isdigit(rest[1]))
        rest += 1 + strspn(rest + 1, DIGITS);
    return !*rest || (*rest == '.' && g_ascii_isalnum(rest[1]) && !strchr(rest, ' ') && !strstr(rest, "E+"));
}

static bool is_time(const char *text)
{
    enum { EPOCH_DIGITS = 9, LOCAL = 19 };
    size_t digits = strspn(text, DIGITS);
    return text[digits] ? digits == 4 && text[4] == '-' && strlen(text) >= LOCAL && text[16] == ':'
                        : digits >= EPOCH_DIGITS;
}

static bool is_no_limit(const char *text)
{
    return strcmp(text, "UNLIMITED") == 0 || strcmp(text, "Partition_Limit") == 0 || strcmp(text, "INVALID") == 0;
}

static bool has_shape(enum jt_sacct_kind kind, const char *text)
{
    switch (kind) {
    case JT_SACCT_IS_ID:
        return is_id(text);
    case JT_SACCT_IS_TIME:
        return jt_sacct_is_unset(text) || is_time(text);
    case JT_SACCT_IS_DURATION:
        return !*text || jt_known(jt_sacct_duration(text)) || is_no_limit(text);
    case JT_SACCT_IS_NUMBER:
        return !text[strspn(text, DIGITS ".KM")] || is_no_limit(text);
    case JT_SACCT_IS_STATE:
        return !*text || *text == '?' || strspn(text, "ABCDEFGHIJKLMNOPQRSTUVWXYZ_") >= strlen("FAILED");
    case JT_SACCT_IS_EXIT:
        return !text[strspn(text, DIGITS ":")];
    case JT_SACCT_IS_TRES:
        return !*text || strchr(text, '=');
    case JT_SACCT_IS_HOSTS:
        return !strchr(text, '=');
    default:
        return kind != JT_SACCT_IS_NOTHING || !*text;
    }
}

static bool fits(const struct jt_sacct_column *column, const char *piece)
{
    char trimmed[128];
    if (column->kind == JT_SACCT_IS_FREE)
        return true;
    if (*piece && (*piece == ' ' || piece[strlen(piece) - 1] == ' ') &&
        g_strlcpy(trimmed, piece, sizeof trimmed) < sizeof trimmed)
        piece = g_strstrip(trimmed);
    return !strchr(piece, '\n') && has_shape(column->kind, piece);
}

/* Whether the column can hold both this piece and the next. */
static bool goes_on(const struct jt_sacct_layout *layout, size_t index, char *const *piece)
{
    const struct jt_sacct_column *column = &layout->columns[index];
    bool list = column->kind == JT_SACCT_IS_TRES || column->kind == JT_SACCT_IS_HOSTS;
    if (column->kind == JT_SACCT_IS_FREE)
        return true;
    return (column->kind == JT_SACCT_IS_FEATURES || (list && *layout->delimiter == ',')) && *piece[0] && *piece[1];
}

/* Fills a table of pieces by columns: whether the piece can lie in the column, given all before it. */
static bool *possible_columns(const struct jt_sacct_layout *layout, const struct jt_sacct_pieces *pieces)
{
    size_t width = layout->count;
    bool *can = jt_alloc(pieces->count * width, sizeof *can);
    can[0] = fits(&layout->columns[0], pieces->items[0]);
    for (size_t p = 1; p < pieces->count; p++) {
        const bool *before = &can[(p - 1) * width];
        for (size_t c = 0; c < width && c <= p; c++)
            if ((c && before[c - 1]) || (before[c] && goes_on(layout, c, &pieces->items[p - 1])))
                can[p * width + c] = fits(&layout->columns[c], pieces->items[p]);
    }
    return can;
}

/* Finds each column's first piece, putting surplus pieces as late or as early as possible. Every other way to fit
 * the row lies between those two, so a column on which they agree is certain. */
static void trace(const struct jt_sacct_layout *layout, const struct jt_sacct_pieces *pieces, const bool *can,
                  bool late, size_t *firsts)
{
    size_t c = layout->count - 1;
    firsts[c + 1] = pieces->count;
    firsts[0] = 0;
    for (size_t p = pieces->count - 1; p > 0; p--) {
        const bool *before = &can[(p - 1) * layout->count];
        bool stays = before[c] && goes_on(layout, c, &pieces->items[p - 1]);
        if (c && before[c - 1] && !(late && stays))
            firsts[c--] = p;
    }
}

/* In Shift_JIS and GBK, the second byte of a character can be the delimiter. A free text that has surplus pieces
 * and ends in half a character may thus have swallowed the start of a user or account. */
static bool ends_within_character(const char *text)
{
    size_t length = strlen(text), high_bytes = 0;
    while (high_bytes < length && (unsigned char)text[length - 1 - high_bytes] >= 0x80)
        high_bytes++;
    return high_bytes % 2 && !g_utf8_validate(text + length - high_bytes, -1, NULL);
}

static void take_fields(struct jt_sacct_match *match, const struct jt_sacct_layout *layout, const size_t *firsts,
                        const size_t *others)
{
    match->fit = JT_SACCT_FITS;
    for (size_t c = 0; c < layout->count; c++) {
        const struct jt_sacct_column *column = &layout->columns[c];
        bool sure = firsts[c] == others[c] && firsts[c + 1] == others[c + 1];
        struct jt_strings parts = { &match->pieces.items[firsts[c]], firsts[c + 1] - firsts[c] };
        bool before_label = c + 1 < layout->count && column[1].kind == JT_SACCT_IS_LABEL;
        if (parts.count > 1 && before_label && ends_within_character(parts.items[parts.count - 1]))
            match->fit = JT_SACCT_FITS_TWICE;
        bool dispensable = column->kind == JT_SACCT_IS_FEATURES || column->field == JT_SACCT_AVE_RSS;
        if (column->field < 0 || (!sure && dispensable))
            continue;
        if (!sure && column->kind != JT_SACCT_IS_FREE)
            match->fit = JT_SACCT_FITS_TWICE;
        char *value = parts.count > 1 ? jt_strings_join(&parts, layout->delimiter) : parts.items[0];
        if (parts.count > 1)
            jt_strings_push(&match->joined, value);
        match->fields[column->field] = column->kind == JT_SACCT_IS_FREE ? value : g_strstrip(value);
    }
}

/* Notes whether the line is blank or looks like a row, taking one piece for each column. */
static void classify(struct jt_sacct_match *match, const struct jt_sacct_layout *layout)
{
    bool after_free = false, shaped = false;
    match->blank = true;
    for (size_t i = 0; i < match->pieces.count; i++) {
        const char *piece = match->pieces.items[i];
        match->blank = match->blank && !piece[strspn(piece, " \t")];
        if (i >= layout->count)
            continue;
        const struct jt_sacct_column *column = &layout->columns[i];
        after_free |= column->kind == JT_SACCT_IS_FREE;
        if (column->kind == JT_SACCT_IS_ID)
            match->has_id |= fits(column, piece);
        else if (after_free && *piece && column->kind > JT_SACCT_IS_ID)
            shaped |= fits(column, piece);
    }
    match->row_like = match->has_id && (shaped || match->pieces.count >= layout->count);
}

static size_t fitting_pieces(const struct jt_sacct_match *match, const struct jt_sacct_layout *layout)
{
    size_t c = 0;
    while (c < match->pieces.count && c < layout->count && fits(&layout->columns[c], match->pieces.items[c]))
        c++;
    return c;
}

/* Nearly every row has one piece for each column, and so only one reading. */
static bool take_plain_row(struct jt_sacct_match *match, const struct jt_sacct_layout *layout)
{
    size_t firsts[JT_SACCT_COLUMNS_MAX + 2];
    if (match->pieces.count != layout->count || fitting_pieces(match, layout) < layout->count)
        return false;
    for (size_t c = 0; c <= layout->count; c++)
        firsts[c] = c;
    take_fields(match, layout, firsts, firsts);
    return true;
}

static void fit_columns(struct jt_sacct_match *match, const struct jt_sacct_layout *layout)
{
    if (match->pieces.count > PIECES_MAX || take_plain_row(match, layout))
        return;
    g_autofree bool *can = possible_columns(layout, &match->pieces);
    const bool *last = &can[(match->pieces.count - 1) * layout->count];
    if (last[layout->count - 1]) {
        size_t late[JT_SACCT_COLUMNS_MAX + 2] = { 0 }, early[JT_SACCT_COLUMNS_MAX + 2] = { 0 };
        trace(layout, &match->pieces, can, true, late);
        trace(layout, &match->pieces, can, false, early);
        take_fields(match, layout, late, early);
    }
    for (size_t c = 0; match->fit == JT_SACCT_FITS_NOT && c < layout->count; c++)
        if (last[c] && layout->columns[c].kind == JT_SACCT_IS_FREE)
            match->fit = JT_SACCT_FITS_SO_FAR;
}

struct jt_sacct_match jt_sacct_match(const struct jt_sacct_layout *layout, const char *text)
{
    struct jt_sacct_match match = { .fit = JT_SACCT_FITS_NOT, .pieces = jt_sacct_split(layout, text) };
    classify(&match, layout);
    fit_columns(&match, layout);
    return match;
}

void jt_sacct_match_explain(const struct jt_sacct_match *match, const struct jt_sacct_layout *layout,
                            struct jt_error *problem)
{
    static const char *const shapes[] = {
        [JT_SACCT_IS_HOSTS] = "a list of names",
        [JT_SACCT_IS_NOTHING] = "empty",
        [JT_SACCT_IS_ID] = "a job id",
        [JT_SACCT_IS_TIME] = "a time with seconds, such as 2026-01-31T22:00:05",
        [JT_SACCT_IS_DURATION] = "a duration with seconds, such as 1-02:00:05",
        [JT_SACCT_IS_NUMBER] = "a whole number",
        [JT_SACCT_IS_STATE] = "a state",
        [JT_SACCT_IS_EXIT] = "an exit code",
        [JT_SACCT_IS_TRES] = "a list such as cpu=4,mem=1G",
    };
    size_t count = match->pieces.count, c = fitting_pieces(match, layout);
    if (match->fit == JT_SACCT_FITS_TWICE)
        jt_sacct_fail(problem, "the row is ambiguous: values hold \"%s\", and it fits the columns in several ways",
                      layout->delimiter);
    else if (count == layout->count && c < count && shapes[layout->columns[c].kind])
        jt_sacct_fail(problem, "%s is \"%.40s\", not %s",
                      *layout->columns[c].name ? layout->columns[c].name : "a nameless column",
                      match->pieces.items[c], shapes[layout->columns[c].kind]);
    else
        jt_sacct_fail(problem, "the row has %zu fields, which do not fit the %zu columns%s", count, layout->count,
                      count < layout->count ? ": it may be cut short" : "");
}

void jt_sacct_match_free(struct jt_sacct_match *match)
{
    jt_sacct_pieces_free(&match->pieces);
    jt_strings_free(&match->joined);
}

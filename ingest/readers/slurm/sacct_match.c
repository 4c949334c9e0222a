#include "ingest/readers/slurm/sacct_match.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "lib/base/memory.h"
#include "lib/base/number.h"

#define DIGITS "0123456789"

enum { PIECES_MAX = 16384 };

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
static bool *reach(const struct jt_sacct_layout *layout, const struct jt_sacct_pieces *pieces)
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

/* Finds each column's first piece. The two extremes, spare pieces as late or as early as can be, bound every
 * other reading. */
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

static void take_fields(struct jt_sacct_match *match, const struct jt_sacct_layout *layout, const size_t *firsts,
                        const size_t *others)
{
    match->fit = JT_SACCT_FITS;
    for (size_t c = 0; c < layout->count; c++) {
        const struct jt_sacct_column *column = &layout->columns[c];
        bool sure = firsts[c] == others[c] && firsts[c + 1] == others[c + 1];
        if (column->field < 0 || (!sure && column->kind == JT_SACCT_IS_FEATURES))
            continue;
        if (!sure && column->kind != JT_SACCT_IS_FREE)
            match->fit = JT_SACCT_FITS_TWICE;
        struct jt_strings parts = { &match->pieces.items[firsts[c]], firsts[c + 1] - firsts[c] };
        char *value = parts.items[0];
        if (parts.count > 1)
            jt_strings_push(&match->joined, value = jt_strings_join(&parts, layout->delimiter));
        match->fields[column->field] = column->kind == JT_SACCT_IS_FREE ? value : g_strstrip(value);
    }
}

/* Looks at the pieces as if none were spare. */
static void glance(struct jt_sacct_match *match, const struct jt_sacct_layout *layout)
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

void jt_sacct_match(struct jt_sacct_match *match, const struct jt_sacct_layout *layout, const char *text)
{
    *match = (struct jt_sacct_match){ .fit = JT_SACCT_FITS_NOT, .pieces = jt_sacct_split(layout, text) };
    glance(match, layout);
    if (match->pieces.count > PIECES_MAX || take_plain_row(match, layout))
        return;
    bool *can = reach(layout, &match->pieces), *last = &can[(match->pieces.count - 1) * layout->count];
    if (last[layout->count - 1]) {
        size_t late[JT_SACCT_COLUMNS_MAX + 2] = { 0 }, early[JT_SACCT_COLUMNS_MAX + 2] = { 0 };
        trace(layout, &match->pieces, can, true, late);
        trace(layout, &match->pieces, can, false, early);
        take_fields(match, layout, late, early);
    }
    for (size_t c = 0; match->fit == JT_SACCT_FITS_NOT && c < layout->count; c++)
        if (last[c] && layout->columns[c].kind == JT_SACCT_IS_FREE)
            match->fit = JT_SACCT_FITS_SO_FAR;
    free(can);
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
        jt_fail(problem, EINVAL,
                "the row is ambiguous: values hold \"%s\", and it fits the columns in several ways",
                layout->delimiter);
    else if (count == layout->count && c < count && shapes[layout->columns[c].kind])
        jt_fail(problem, EINVAL, "%s is \"%.40s\", not %s",
                *layout->columns[c].name ? layout->columns[c].name : "a nameless column", match->pieces.items[c],
                shapes[layout->columns[c].kind]);
    else
        jt_fail(problem, EINVAL, "the row has %zu fields, which do not fit the %zu columns%s", count, layout->count,
                count < layout->count ? ": it may be cut short" : "");
    jt_sacct_advise(problem);
}

void jt_sacct_match_free(struct jt_sacct_match *match)
{
    jt_sacct_pieces_free(&match->pieces);
    jt_strings_free(&match->joined);
}

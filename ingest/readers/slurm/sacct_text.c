/* sacct_text.c: sacct -P and -p. Tells headers, rows, the further lines of a row, and stray text apart. */
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "ingest/readers/slurm/sacct_jobs.h"
#include "ingest/readers/slurm/sacct_match.h"
#include "lib/base/memory.h"

enum { ROW_LINES_MAX = 500, ROW_BYTES_MAX = 1 << 20 };

struct text {
    struct jt_reading *reading;
    struct jt_sacct_layout layout;    /* it has no columns until a header is met */
    struct jt_sacct_layout announced; /* by a later header; it has none once a row has decided on it */
    struct jt_sacct_jobs jobs;
    char *header;
    bool after_row;
    char *begun; /* a row that may go on */
    int64_t begun_at;
    bool begun_row_like;
};

static bool recognises(const struct jt_reading *reading)
{
    struct jt_sacct_layout layout;
    struct jt_strings lines = { 0 };
    bool found = reading->columns;
    jt_strings_split(&lines, jt_input_head(reading->input), "\n");
    for (size_t i = 0; !found && i < lines.count; i++)
        found = jt_sacct_layout_from_header(&layout, lines.items[i]);
    jt_strings_free(&lines);
    return found;
}

static int at_line(const struct text *text, int64_t line, struct jt_error *err)
{
    return jt_wrap(err, "%s:%" PRId64, jt_input_name(text->reading->input), line);
}

/* A submit line can hold a script and its environment. */
static const char *evidence(const struct text *text, const char *row)
{
    for (size_t i = 0; i < text->layout.count; i++)
        if (g_ascii_strcasecmp(text->layout.columns[i].name, "SubmitLine") == 0)
            return "";
    return row;
}

static int set_aside(struct text *text, const char *row, int64_t line, struct jt_error *err)
{
    struct jt_sacct_match match;
    struct jt_error problem;
    jt_sacct_match(&match, &text->layout, row);
    jt_sacct_match_explain(&match, &text->layout, &problem);
    jt_sacct_match_free(&match);
    return jt_reading_set_aside(text->reading, line, evidence(text, row), &problem, err);
}

static int give_up_begun(struct text *text, struct jt_error *err)
{
    int result = text->begun ? set_aside(text, text->begun, text->begun_at, err) : 0;
    g_clear_pointer(&text->begun, free);
    return result;
}

/* Whether losing the end of the last column could go unnoticed, and change a charge. */
static bool end_is_in_doubt(const struct jt_sacct_layout *layout, const struct jt_sacct_match *match)
{
    const struct jt_sacct_column *last = &layout->columns[layout->count - 1];
    if (last->field < 0 || last->field >= JT_SACCT_TOTAL_CPU || last->kind == JT_SACCT_IS_FREE ||
        last->kind == JT_SACCT_IS_EXIT)
        return false;
    const char *value = match->fields[last->field];
    return !value || !strchr(value, ':') || (last->kind != JT_SACCT_IS_TIME && last->kind != JT_SACCT_IS_DURATION);
}

static int take_row(struct text *text, const struct jt_sacct_match *match, const struct jt_line *row,
                    struct jt_error *err)
{
    struct jt_error problem;
    text->after_row = true;
    if (match->fit == JT_SACCT_FITS_TWICE)
        return set_aside(text, row->text, row->number, err);
    if (!row->unterminated || !end_is_in_doubt(&text->layout, match))
        return jt_sacct_jobs_add(&text->jobs, match->fields, row->number, evidence(text, row->text), err);
    jt_fail(&problem, EINVAL, "the file ends without a newline, so %s may be cut short; if it is whole, add one",
            text->layout.columns[text->layout.count - 1].name);
    jt_sacct_advise(&problem);
    return jt_reading_set_aside(text->reading, row->number, evidence(text, row->text), &problem, err);
}

/* Returns 1 if the line was a part of the row that has begun. */
static int continue_row(struct text *text, const struct jt_line *line, struct jt_error *err)
{
    struct jt_line row = { jt_format("%s\n%s", text->begun, line->text), text->begun_at, line->unterminated };
    struct jt_sacct_match match;
    int result = 1;
    jt_sacct_match(&match, &text->layout, row.text);
    if (match.fit >= JT_SACCT_FITS_TWICE) {
        g_clear_pointer(&text->begun, free);
        result = take_row(text, &match, &row, err) < 0 ? -1 : 1;
    } else if (match.fit == JT_SACCT_FITS_SO_FAR && line->number - row.number < ROW_LINES_MAX &&
               strlen(row.text) < ROW_BYTES_MAX) {
        free(text->begun);
        text->begun = g_steal_pointer(&row.text);
    } else {
        result = 0;
    }
    jt_sacct_match_free(&match);
    free(row.text);
    return result;
}

/* A line that neither is nor begins a row: a damaged one, more of the last column, or a prompt or title. */
static int take_stray(struct text *text, const struct jt_sacct_match *match, const struct jt_line *line,
                      struct jt_error *err)
{
    const struct jt_sacct_column *last = &text->layout.columns[text->layout.count - 1];
    bool in_text = text->after_row && last->kind == JT_SACCT_IS_FREE;
    bool command = !match->has_id && strstr(line->text, "sacct ");
    size_t filled = 0;
    for (size_t i = 0; i < match->pieces.count; i++)
        filled += *match->pieces.items[i] != '\0';
    if (command)
        return 0;
    if ((match->has_id && (filled > 1 || line->unterminated)) ||
        (filled > 2 && (!in_text || match->pieces.count >= text->layout.count)))
        return set_aside(text, line->text, line->number, err);
    if (in_text && last->field == JT_SACCT_NAME)
        jt_sacct_jobs_extend_name(&text->jobs, line->text);
    return 0;
}

static int take_header(struct text *text, const struct jt_sacct_layout *header, const struct jt_line *line,
                       struct jt_error *err)
{
    text->announced.count = 0;
    if (text->after_row) {
        if (!jt_sacct_layout_equal(header, &text->layout))
            text->announced = *header;
        return 0;
    }
    text->layout = *header;
    free(text->header);
    text->reading->prelude = text->header = jt_strdup(line->text);
    return jt_sacct_layout_check(header, err) < 0 ? at_line(text, line->number, err) : 0;
}

static bool is_row(const struct jt_sacct_layout *layout, const char *line)
{
    struct jt_sacct_match match;
    jt_sacct_match(&match, layout, line);
    jt_sacct_match_free(&match);
    return match.fit >= JT_SACCT_FITS_TWICE;
}

/* A name cannot hold a delimiter that was drawn at random, but it can hold a header that announces another. */
static bool leaves_secret(const struct text *text)
{
    return strpbrk(text->layout.delimiter, "0123456789") &&
           strcmp(text->layout.delimiter, text->announced.delimiter) != 0;
}

/* A job's name can imitate a header, so the next row has to bear a change of columns out. Returns 1 if the line is
 * dealt with. */
static int decide_on_header(struct text *text, const struct jt_line *line, struct jt_error *err)
{
    bool as_before = is_row(&text->layout, line->text), as_announced = is_row(&text->announced, line->text);
    if (as_before && as_announced && jt_sacct_layout_check(&text->announced, err) == 0) {
        jt_fail(err, EINVAL, "the row fits both the header above it and an earlier, different one");
        jt_hint(err, "Import each dump as a file of its own.");
        return at_line(text, line->number, err);
    }
    if (as_announced && !as_before && leaves_secret(text)) {
        struct jt_error problem;
        jt_fail(&problem, EINVAL, "the row lacks the dump's secret delimiter: it may be part of a job's name");
        jt_hint(&problem, "If it belongs to another dump, import that as a file of its own.");
        return jt_reading_set_aside(text->reading, line->number, "", &problem, err) < 0 ? -1 : 1;
    }
    if (as_announced && !as_before) {
        text->layout = text->announced;
        text->reading->unreplayable = true; /* rows of either header may now be held */
    }
    if (as_before || as_announced)
        text->announced.count = 0;
    return jt_sacct_layout_check(&text->layout, err) < 0 ? at_line(text, line->number, err) : 0;
}

static int take_new_line(struct text *text, const struct jt_sacct_match *match, const struct jt_line *line,
                         struct jt_error *err)
{
    if (match->blank)
        return 0;
    if (match->fit >= JT_SACCT_FITS_TWICE)
        return take_row(text, match, line, err);
    if (match->fit == JT_SACCT_FITS_NOT)
        return take_stray(text, match, line, err);
    text->begun = jt_strdup(line->text);
    text->begun_at = line->number;
    text->begun_row_like = match->row_like;
    return 0;
}

static int take_line(struct text *text, const struct jt_line *line, struct jt_error *err)
{
    struct jt_sacct_layout header;
    struct jt_sacct_match match;
    if ((!text->begun || text->begun_row_like) && jt_sacct_layout_from_header(&header, line->text))
        return give_up_begun(text, err) < 0 ? -1 : take_header(text, &header, line, err);
    if (!text->layout.count)
        return 0;
    int decided = text->announced.count ? decide_on_header(text, line, err) : 0;
    if (decided)
        return decided;
    jt_sacct_match(&match, &text->layout, line->text);
    /* Of two lines that both look like rows, the first is a damaged one, and not the start of a long name. */
    bool apart = text->begun_row_like && (match.row_like || match.fit >= JT_SACCT_FITS_TWICE);
    int result = text->begun && !apart ? continue_row(text, line, err) : 0;
    if (result == 0)
        result = give_up_begun(text, err) < 0 ? -1 : take_new_line(text, &match, line, err);
    jt_sacct_match_free(&match);
    return result;
}

static int read_lines(struct text *text, struct jt_error *err)
{
    const struct jt_reading *reading = text->reading;
    struct jt_line line;
    int more;
    if (reading->columns &&
        (jt_sacct_layout_from_list(&text->layout, reading->columns, jt_input_head(reading->input), err) < 0 ||
         jt_sacct_layout_check(&text->layout, err) < 0))
        return at_line(text, 1, err);
    while ((more = jt_input_line(reading->input, &line, err)) > 0)
        if (take_line(text, &line, err) < 0)
            return -1;
    if (more < 0 || give_up_begun(text, err) < 0)
        return -1;
    const char *head = jt_input_head(reading->input);
    if (text->after_row || !head[strspn(head, " \t\n")] || strstr(head, text->layout.delimiter))
        return 0;
    jt_fail(err, EINVAL, "no line has the fields that --columns names, with a delimiter between them");
    jt_sacct_advise(err);
    return at_line(text, 1, err);
}

static int read_text(struct jt_reading *reading, struct jt_error *err)
{
    struct text *text = jt_alloc(1, sizeof *text);
    struct jt_error later;
    text->reading = text->jobs.reading = reading;
    int result = read_lines(text, err);
    /* Rows that came before a fault of the file are good; after a fault of the database nothing can be stored. */
    if ((result == 0 || err->errnum == EINVAL) && jt_sacct_jobs_flush(&text->jobs, result < 0 ? &later : err) < 0)
        result = -1;
    jt_sacct_jobs_free(&text->jobs);
    free(text->begun);
    free(text->header);
    free(text);
    return result;
}

const struct jt_reader jt_sacct_text_reader = { "sacct text", "slurm", recognises, read_text };

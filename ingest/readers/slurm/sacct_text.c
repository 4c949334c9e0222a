/* sacct_text.c: sacct's text. Tells headers, rows, the further lines of a row, and stray text apart. */
#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "ingest/readers/slurm/forgery.h"
#include "ingest/readers/slurm/sacct_match.h"

enum { ROW_LINES_MAX = 500, ROW_BYTES_MAX = 1 << 20, JOBS_HELD = 64, STEP_BYTES_HELD = 1 << 18 };

/* A job's row is held for the rows of its steps, which follow it and say what the job used. */
struct job {
    struct jt_sched_record record;
    int outcome;
    char *id, *evidence;
    int64_t line;
    struct jt_sacct_steps steps;
};

struct text {
    struct jt_reading *reading;
    jt_forgery_filter *filter;
    struct jt_sacct_layout layout;    /* it has no columns until a header is met */
    struct jt_sacct_layout announced; /* by a later header; it has none once a row has decided on it */
    struct job held[JOBS_HELD];       /* the oldest first */
    size_t count;
    char *header;
    char *refused_id; /* of the last row that only wanted --time-format */
    char *names;      /* the line above, if it may be the first of a fixed-width header */
    int64_t names_at;
    bool after_row, unterminated;
    bool has_jobs, has_whole_ids; /* the latter: a job's id was a plain number, so 123.0 is a step's */
    bool starts_at_submit;
    int64_t lone_steps; /* those that follow no job of theirs */
    char *begun;        /* a row that may go on */
    int64_t begun_at;
    bool begun_row_like;
};

static void drop(struct text *text, size_t index, size_t count)
{
    for (struct job *job = &text->held[index]; job < &text->held[index + count]; job++) {
        jt_fields_free(jt_sched_record_fields, &job->record);
        jt_sacct_steps_free(&job->steps);
        free(job->id);
        free(job->evidence);
    }
    text->count -= count;
    memmove(&text->held[index], &text->held[index + count], (text->count - index) * sizeof *text->held);
}

/* A name cannot hold a delimiter that was drawn at random. */
static bool has_secret_delimiter(const struct jt_sacct_layout *layout)
{
    return strpbrk(layout->delimiter, "0123456789");
}

static bool can_be_forged(const struct jt_sacct_layout *layout)
{
    bool has_free_text = false;
    for (size_t i = 0; i < layout->count; i++)
        has_free_text |= layout->columns[i].kind == JT_SACCT_IS_FREE;
    return has_free_text && !has_secret_delimiter(layout);
}

static int pass_oldest(struct text *text, size_t count, struct jt_error *err)
{
    int result = 0;
    bool filtered = can_be_forged(&text->layout);
    for (struct job *job = text->held; job < &text->held[count] && result == 0; job++) {
        jt_sacct_steps_finish(&job->steps, &job->record);
        if (filtered)
            result =
                jt_forgery_filter_take(text->filter, job->outcome, &job->record, job->line, job->evidence, err);
        else
            result = jt_reading_take(text->reading, job->outcome, &job->record, job->line, job->evidence, err);
    }
    drop(text, 0, count);
    return result;
}

/* sacct prints nothing between a job and its first step, so what stands there was part of the job's own text. */
static int set_aside_after(struct text *text, size_t owner, struct jt_error *err)
{
    struct jt_error *problem = &text->reading->problem;
    while (text->count > owner + 1) {
        const struct job *job = &text->held[owner + 1];
        jt_sacct_fail(
            problem, "the row stands between job %.40s and its steps: it may be part of that job's name or comment",
            text->held[owner].id);
        if (jt_reading_set_aside(text->reading, job->line, job->evidence, err) < 0)
            return -1;
        drop(text, owner + 1, 1);
    }
    return 0;
}

static int add_step(struct text *text, const char *const fields[], const char *id, int64_t line,
                    const char *evidence, struct jt_error *err)
{
    size_t after = text->count;
    while (after && !jt_sacct_step_is_of(id, text->held[after - 1].id))
        after--;
    bool could_be_job = fields[JT_SACCT_USER]
                            ? *fields[JT_SACCT_USER]
                            : !text->has_whole_ids && !fields[JT_SACCT_PARTITION] && jt_text_ends_with(id, ".0");
    if (!after && could_be_job && jt_known(jt_parse_millionths(id))) {
        jt_sacct_fail(&text->reading->problem,
                      "%.40s is a step's id, but it follows no such job: was a job's id saved as a decimal number?",
                      id);
        return jt_reading_set_aside(text->reading, line, evidence, err);
    }
    text->lone_steps += !after;
    if (!after)
        return 0;
    struct job *job = &text->held[after - 1];
    bool first = true; /* a step of a later job means that the rows were sorted, and then order proves nothing */
    for (size_t i = after - 1; i < text->count; i++)
        first &= !text->held[i].steps.count;
    jt_sacct_steps_add(&job->steps, &job->record, fields);
    first |= jt_sacct_step_leads(id) && can_be_forged(&text->layout);
    return first ? set_aside_after(text, after - 1, err) : 0;
}

static const char *id_of(const char *const fields[])
{
    return fields[fields[JT_SACCT_RAW_ID] ? JT_SACCT_RAW_ID : JT_SACCT_JOB_ID];
}

static bool is_filled(const char *field)
{
    return field && *field;
}

/* Unlike its job, a step names no user and no partition. */
static bool names_owner(const char *const fields[])
{
    return is_filled(fields[JT_SACCT_USER]) || is_filled(fields[JT_SACCT_UID]) ||
           is_filled(fields[JT_SACCT_PARTITION]);
}

/* A spreadsheet saves step 123.0 as 123. */
static bool is_step(const struct text *text, const char *const fields[], const char *id)
{
    const struct job *last = text->count ? &text->held[text->count - 1] : NULL;
    if (strchr(id, '.') && !strchr(id, '[')) /* a long list of pending tasks ends in "..." */
        return true;
    return !names_owner(fields) && last && strcmp(last->id, id) == 0 &&
           (last->record.user || last->record.partition);
}

/* pandas saves job 123 as 123.0 if it took the column for one of decimal numbers. */
static void mend_decimal_ids(struct jt_sacct_match *match)
{
    static const enum jt_sacct_field ids[] = { JT_SACCT_JOB_ID, JT_SACCT_RAW_ID };
    const char **fields = match->fields;
    bool is_job = is_filled(fields[JT_SACCT_USER]) || is_filled(fields[JT_SACCT_PARTITION]) ||
                  (fields[JT_SACCT_JOB_ID] && !strchr(fields[JT_SACCT_JOB_ID], '.'));
    for (size_t i = 0; is_job && i < JT_COUNT(ids); i++) {
        const char *id = fields[ids[i]];
        size_t digits = id ? strspn(id, "0123456789") : 0;
        if (!digits || strcmp(id + digits, ".0") != 0)
            continue;
        jt_strings_push(&match->joined, g_strndup(id, digits));
        fields[ids[i]] = match->joined.items[match->joined.count - 1];
    }
}

/* Fixed-width output cuts the ids of steps more often than those of jobs, and sometimes before their dot. */
static void mend_cut_step_id(const struct text *text, struct jt_sacct_match *match)
{
    static const char *const own_names[] = { "batch", "extern", "interactive", NULL };
    const char **fields = match->fields, *id = id_of(fields), *name = fields[JT_SACCT_NAME];
    if (!jt_text_ends_with(id, "+") || strchr(id, '[') || names_owner(fields))
        return;
    bool is_own = name && g_strv_contains(own_names, name);
    if (!strchr(id, '.') && !is_own && !fields[JT_SACCT_USER] && !fields[JT_SACCT_PARTITION])
        return;
    int length = (int)MIN(strcspn(id, "."), strlen(id) - 1);
    const char *last = text->count ? text->held[text->count - 1].id : "";
    bool of_last = !strchr(id, '.') && strncmp(last, id, (size_t)length) == 0;
    const char *step = strchr(id, '.') ? strchr(id, '.') + 1 : "+";
    jt_strings_push(&match->joined, jt_format("%.*s.%s", of_last ? (int)strlen(last) : length, of_last ? last : id,
                                              is_own ? name : step));
    fields[fields[JT_SACCT_RAW_ID] ? JT_SACCT_RAW_ID : JT_SACCT_JOB_ID] =
        match->joined.items[match->joined.count - 1];
}

static int set_aside_cut(struct text *text, const struct jt_sacct_column *column, int64_t line,
                         const char *evidence, struct jt_error *err)
{
    jt_sacct_fail(
        &text->reading->problem,
        "sacct cut %s short at %zu characters, and the charge can depend on it; use sacct -P, or -o %s%%200",
        column->name, column->width, column->name);
    return jt_reading_set_aside(text->reading, line, evidence, err);
}

static int add_row(struct text *text, struct jt_sacct_match *match, int64_t line, const char *evidence,
                   struct jt_error *err)
{
    const char *const *fields = match->fields;
    bool has_decimal_id = jt_text_ends_with(id_of(fields), ".0");
    if (has_decimal_id && !text->has_whole_ids)
        mend_decimal_ids(match);
    if (text->layout.fixed)
        mend_cut_step_id(text, match);
    const char *id = id_of(fields);
    struct jt_error *problem = &text->reading->problem;
    if (is_step(text, fields, id))
        return add_step(text, fields, id, line, evidence, err);
    text->has_jobs = true;
    text->has_whole_ids = text->has_whole_ids || (!has_decimal_id && jt_known(jt_parse_count(id)));
    if (match->cut)
        return set_aside_cut(text, match->cut, line, evidence, err);
    /* The rows before a job's steps are beyond doubt, so jobs with very many steps need not pile up. */
    bool large = text->count && text->held[text->count - 1].steps.kept.text.size > STEP_BYTES_HELD;
    if (large && pass_oldest(text, text->count, err) < 0)
        return -1;
    if (text->count == JOBS_HELD && pass_oldest(text, JOBS_HELD / 2, err) < 0)
        return -1;
    struct jt_sched_record run = jt_blank_record();
    int outcome = jt_sacct_row_convert(&run, fields, text->reading->options->zone, problem);
    if (outcome == JT_UNUSABLE) {
        jt_hint(problem, "%s", JT_SACCT_ADVICE);
        return jt_reading_take(text->reading, JT_UNUSABLE, &run, line, evidence, err);
    }
    if (match->lacks_seconds && jt_known(run.started_at))
        run.doubts = jt_or(run.doubts, 0) | JT_DOUBT_SECONDS;
    text->starts_at_submit |= (jt_or(run.doubts, 0) & JT_DOUBT_FROM_SUBMIT) != 0;
    struct jt_sacct_steps steps = jt_sacct_steps_start(fields, text->reading->options->zone);
    text->held[text->count++] = (struct job){ run, outcome, jt_strdup(id), jt_strdup(evidence), line, steps };
    return 0;
}

/* Adds a line to the name in the last row, if that was a job's. */
static void extend_name(struct text *text, const char *line)
{
    enum { LONGEST = 1024 }; /* that Slurm accepts */
    struct job *job = text->count ? &text->held[text->count - 1] : NULL;
    char *name = job && !job->steps.count ? job->record.name : NULL;
    if (!name || strlen(name) + strlen(line) >= LONGEST)
        return;
    job->record.name = jt_format("%s\n%s", name, line);
    free(name);
}

static bool recognises(const struct jt_reading *reading)
{
    struct jt_sacct_layout layout;
    jt_auto(jt_strings) lines = { 0 };
    bool found = reading->options->columns;
    jt_strings_split(&lines, jt_input_head(reading->input), "\n");
    for (size_t i = 0; !found && i < lines.count; i++)
        found = jt_sacct_layout_from_header(&layout, lines.items[i], reading->options) ||
                jt_sacct_layout_from_edited_header(&layout, lines.items[i], reading->options);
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

/* For a row with one piece for each column, which does not fit them. */
static const char *id_among_pieces(const struct text *text, const struct jt_sacct_match *match)
{
    const char *id = NULL;
    for (size_t c = 0; c < text->layout.count; c++)
        if (text->layout.columns[c].field == JT_SACCT_RAW_ID ||
            (!id && text->layout.columns[c].field == JT_SACCT_JOB_ID))
            id = match->pieces.items[c] + strspn(match->pieces.items[c], " ");
    return id;
}

/* A row that only wants --time-format is kept for a replay, which has no use for its steps. */
static int set_aside(struct text *text, const char *row, int64_t line, struct jt_error *err)
{
    jt_auto(jt_sacct_match) match = jt_sacct_match(&text->layout, row);
    bool whole = jt_sacct_match_explain(&match, &text->layout, &text->reading->problem) && !text->unterminated;
    if (!whole)
        return jt_reading_set_aside(text->reading, line, evidence(text, row), err);
    const char *id = id_among_pieces(text, &match);
    if (text->refused_id && jt_text_after(id, text->refused_id) && id[strlen(text->refused_id)] == '.')
        return 0;
    free(text->refused_id);
    text->refused_id = g_strchomp(jt_strdup(id));
    struct jt_sched_record none = jt_blank_record();
    return jt_reading_take(text->reading, JT_UNUSABLE, &none, line, evidence(text, row), err);
}

/* Whether losing the end of the last column could go unnoticed, and change a charge. */
static bool end_is_in_doubt(const struct jt_sacct_layout *layout, const struct jt_sacct_match *match)
{
    const struct jt_sacct_column *last = &layout->columns[layout->count - 1];
    if (last->field < 0 || last->field >= JT_SACCT_TOTAL_CPU || last->kind == JT_SACCT_IS_FREE ||
        last->kind == JT_SACCT_IS_EXIT)
        return false;
    const char *value = match->fields[last->field];
    if (value && last->kind == JT_SACCT_IS_STATE) {
        size_t length = strcspn(value, " ");
        const char *state = jt_sacct_state_starting(value, length);
        return !state || strlen(state) != length;
    }
    return !value || !strchr(value, ':') || (last->kind != JT_SACCT_IS_TIME && last->kind != JT_SACCT_IS_DURATION);
}

static bool fills_widths(const struct jt_sacct_layout *layout, const char *row)
{
    size_t width = layout->indent + layout->count - 1;
    for (size_t c = 0; c < layout->count; c++)
        width += layout->columns[c].width;
    return strlen(row) >= width;
}

static int take_row(struct text *text, struct jt_sacct_match *match, const struct jt_line *row,
                    struct jt_error *err)
{
    const struct jt_sacct_layout *layout = &text->layout;
    text->after_row = true;
    if (match->fit == JT_SACCT_FITS_TWICE)
        return set_aside(text, row->text, row->number, err);
    if (!row->unterminated || (layout->fixed ? fills_widths(layout, row->text) : !end_is_in_doubt(layout, match)))
        return add_row(text, match, row->number, evidence(text, row->text), err);
    jt_sacct_fail(&text->reading->problem,
                  "the file ends without a newline, so %s may be cut short; if it is whole, add one",
                  layout->columns[layout->count - 1].name);
    return jt_reading_set_aside(text->reading, row->number, evidence(text, row->text), err);
}

/* A row that waited for a closing quote is whole without one, since a name may start with a quote. */
static int end_begun(struct text *text, struct jt_error *err)
{
    if (!text->begun)
        return 0;
    g_autofree char *begun = g_steal_pointer(&text->begun);
    jt_auto(jt_sacct_match) match = jt_sacct_match(&text->layout, begun);
    if (match.fit == JT_SACCT_FITS)
        return take_row(text, &match, &(struct jt_line){ begun, text->begun_at }, err);
    return set_aside(text, begun, text->begun_at, err);
}

/* Whether the row's last value is a quoted text that goes on in the next line. */
static bool awaits_quote(const struct text *text, const struct jt_sacct_match *match, const struct jt_line *line)
{
    return match->pieces.open_quote && !line->unterminated && match->fit == JT_SACCT_FITS &&
           text->layout.columns[text->layout.count - 1].kind == JT_SACCT_IS_FREE;
}

/* Returns 1 if the line was a part of the row that has begun. */
static int continue_row(struct text *text, const struct jt_line *line, struct jt_error *err)
{
    g_autofree char *joined = jt_format("%s\n%s", text->begun, line->text);
    struct jt_line row = { joined, text->begun_at, line->unterminated };
    jt_auto(jt_sacct_match) match = jt_sacct_match(&text->layout, joined);
    if (match.fit >= JT_SACCT_FITS_TWICE && !awaits_quote(text, &match, line)) {
        g_clear_pointer(&text->begun, free);
        return take_row(text, &match, &row, err) < 0 ? -1 : 1;
    }
    if (match.fit == JT_SACCT_FITS_NOT || line->number - row.number >= ROW_LINES_MAX ||
        strlen(joined) >= ROW_BYTES_MAX)
        return 0;
    free(text->begun);
    text->begun = g_steal_pointer(&joined);
    return 1;
}

/* What comes along when text is copied from a terminal or a page: a code fence, a table's rule, or a prompt. */
static bool is_decoration(const char *line)
{
    bool is_rule = strstr(line, "---") && !line[strspn(line, "-+|: ")];
    return is_rule || jt_text_after(line, "```") || jt_text_after(line, "~~~") || jt_text_ends_with(line, "$") ||
           jt_text_ends_with(line, "$ ");
}

/* Fixed-width rows that lost their spacing have no cells to judge them by. */
static bool has_words_and_digits(const char *line)
{
    jt_auto(jt_strings) words = { 0 };
    jt_strings_split(&words, line, " \t");
    return words.count > 2 && strpbrk(line, "0123456789") && !jt_text_after(line, "sacct:");
}

/* A line that neither is nor begins a row: a damaged one, more of the last column, or a prompt or title. */
static int take_stray(struct text *text, const struct jt_sacct_match *match, const struct jt_line *line,
                      struct jt_error *err)
{
    const struct jt_sacct_column *last = &text->layout.columns[text->layout.count - 1];
    bool in_text = text->after_row && last->kind == JT_SACCT_IS_FREE;
    if (!match->has_id && (strstr(line->text, "sacct ") || is_decoration(line->text)))
        return 0;
    if (text->layout.fixed && has_words_and_digits(line->text))
        return set_aside(text, line->text, line->number, err);
    size_t filled = 0;
    for (size_t i = 0; i < match->pieces.count; i++)
        filled += *match->pieces.items[i] != '\0';
    if ((match->has_id && (filled > 1 || line->unterminated)) ||
        (filled > 2 && (!in_text || match->pieces.count >= text->layout.count)))
        return set_aside(text, line->text, line->number, err);
    if (in_text && last->field == JT_SACCT_NAME &&
        match->pieces.count < text->layout.count) /* not a row of totals */
        extend_name(text, line->text);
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
    jt_auto(jt_sacct_match) match = jt_sacct_match(layout, line);
    return match.fit >= JT_SACCT_FITS_TWICE;
}

/* A name can hold a header that announces another delimiter. */
static bool lacks_secret_delimiter(const struct text *text)
{
    return has_secret_delimiter(&text->layout) && strcmp(text->layout.delimiter, text->announced.delimiter) != 0;
}

/* A job's name can imitate a header, so the columns change only if the next row fits the new ones alone. Returns 1
 * if the line is dealt with. */
static int decide_on_header(struct text *text, const struct jt_line *line, struct jt_error *err)
{
    bool as_before = is_row(&text->layout, line->text), as_announced = is_row(&text->announced, line->text);
    if (as_before && as_announced && jt_sacct_layout_check(&text->announced, err) == 0) {
        jt_fail(err, EINVAL, "the row fits both the header above it and an earlier, different one");
        jt_hint(err, "Import each dump as a file of its own.");
        return at_line(text, line->number, err);
    }
    if (as_announced && !as_before && lacks_secret_delimiter(text)) {
        jt_fail(&text->reading->problem, EINVAL,
                "the row lacks the dump's secret delimiter: it may be part of a job's name");
        jt_hint(&text->reading->problem, "If it belongs to another dump, import that as a file of its own.");
        return jt_reading_set_aside(text->reading, line->number, "", err) < 0 ? -1 : 1;
    }
    if (as_announced && !as_before) {
        text->layout = text->announced;
        text->reading->unreplayable = true; /* rows of either header may now be held */
    }
    if (as_before || as_announced)
        text->announced.count = 0;
    return jt_sacct_layout_check(&text->layout, err) < 0 ? at_line(text, line->number, err) : 0;
}

static int take_new_line(struct text *text, struct jt_sacct_match *match, const struct jt_line *line,
                         struct jt_error *err)
{
    if (match->blank)
        return 0;
    if (match->fit >= JT_SACCT_FITS_TWICE && !awaits_quote(text, match, line))
        return take_row(text, match, line, err);
    if (match->fit == JT_SACCT_FITS_NOT)
        return take_stray(text, match, line, err);
    text->begun = jt_strdup(line->text);
    text->begun_at = line->number;
    text->begun_row_like = match->row_like;
    return 0;
}

/* grep --color=always marks what it found, which may be a user or an account. */
static void remove_colours(char *line)
{
    if (strstr(line, "\033[K"))
        jt_text_drop_colours(line);
}

/* grep puts the file's name and the line's number before a line, each with a colon. Returns the rest. */
static char *after_grep_prefix(const struct jt_sacct_layout *layout, char *line)
{
    enum jt_sacct_kind kind = layout->columns[0].kind;
    if (kind != JT_SACCT_IS_ID && kind != JT_SACCT_IS_NUMBER && kind != JT_SACCT_IS_STATE &&
        (kind != JT_SACCT_IS_LABEL || layout->columns[0].field < 0))
        return line;
    char *rest = line;
    for (char *at = line; *at && *at != *layout->delimiter && *at != ' ' && *at != '['; at++)
        if (*at == ':' && at[1] != ' ')
            rest = at + 1;
    return rest;
}

/* Returns 1 if the line is a header, or one of the two lines of a fixed-width header. */
static int try_header(struct text *text, const struct jt_line *line, struct jt_error *err)
{
    const struct jt_read_options *options = text->reading->options;
    struct jt_sacct_layout header;
    g_autofree char *names = g_steal_pointer(&text->names);
    if (names && jt_sacct_layout_from_dashes(&header, names, line->text, options)) {
        g_autofree char *both = jt_format("%s\n%s", names, line->text);
        return take_header(text, &header, &(struct jt_line){ both, text->names_at }, err) < 0 ? -1 : 1;
    }
    if (text->begun && !text->begun_row_like)
        return 0;
    bool may_be_edited =
        !text->layout.count || (text->header && jt_text_ends_with(text->header, line->text) && *line->text);
    if (!jt_sacct_layout_from_header(&header, line->text, options) &&
        !(may_be_edited && jt_sacct_layout_from_edited_header(&header, line->text, options)))
        return 0;
    if (end_begun(text, err) < 0)
        return -1;
    if (!header.fixed)
        return take_header(text, &header, line, err) < 0 ? -1 : 1;
    text->names = jt_strdup(line->text);
    text->names_at = line->number;
    return 1;
}

static size_t count_delimiters(const struct jt_sacct_layout *layout, const char *text)
{
    size_t count = 0;
    for (; (text = strstr(text, layout->delimiter)); text += strlen(layout->delimiter))
        count++;
    return count;
}

/* Under a secret delimiter a row goes on until it has all its columns, whatever the lines within it look like.
 * Returns 1 if the line is a part of such a row. */
static int join_secret_row(struct text *text, const struct jt_line *line, struct jt_error *err)
{
    size_t wanted = text->layout.count - 1, count = count_delimiters(&text->layout, line->text);
    size_t before = text->begun ? count_delimiters(&text->layout, text->begun) : 0;
    if (before && before + count <= wanted && strlen(text->begun) < ROW_BYTES_MAX) {
        g_autofree char *begun = text->begun;
        text->begun = jt_format("%s\n%s", begun, line->text);
        if (before + count < wanted)
            return 1;
        g_autofree char *row = g_steal_pointer(&text->begun);
        jt_auto(jt_sacct_match) match = jt_sacct_match(&text->layout, row);
        if (match.fit < JT_SACCT_FITS_TWICE)
            return set_aside(text, row, text->begun_at, err) < 0 ? -1 : 1;
        return take_row(text, &match, &(struct jt_line){ row, text->begun_at, line->unterminated }, err) < 0 ? -1
                                                                                                             : 1;
    }
    struct jt_sacct_layout header;
    if (!count || count >= wanted || jt_sacct_layout_from_header(&header, line->text, text->reading->options))
        return before ? end_begun(text, err) : 0;
    if (end_begun(text, err) < 0)
        return -1;
    text->begun = jt_strdup(line->text);
    text->begun_at = line->number;
    return 1;
}

static int take_line(void *context, const struct jt_line *whole, struct jt_error *err)
{
    struct text *text = context;
    struct jt_line bare = *whole;
    const struct jt_line *line = &bare;
    text->unterminated = line->unterminated;
    remove_colours(bare.text);
    if (text->layout.count)
        bare.text = after_grep_prefix(&text->layout, bare.text);
    int joined = text->layout.count && has_secret_delimiter(&text->layout) ? join_secret_row(text, line, err) : 0;
    if (joined)
        return joined;
    int headed = try_header(text, line, err);
    if (headed || !text->layout.count)
        return headed;
    int decided = text->announced.count ? decide_on_header(text, line, err) : 0;
    if (decided)
        return decided;
    jt_auto(jt_sacct_match) match = jt_sacct_match(&text->layout, line->text);
    /* Of two lines that both look like rows, the first is a damaged one, and not the start of a long name. */
    bool apart = text->begun_row_like && (match.row_like || match.fit >= JT_SACCT_FITS_TWICE);
    int continued = text->begun && !apart ? continue_row(text, whole, err) : 0;
    if (continued)
        return continued;
    return end_begun(text, err) < 0 ? -1 : take_new_line(text, &match, line, err);
}

/* Says what was passed over in silence, and fails if that was everything. */
static int check_outcome(struct text *text, int64_t set_aside, struct jt_error *err)
{
    const struct jt_reading *reading = text->reading;
    const char *head = jt_input_head(reading->input), *name = jt_input_name(reading->input);
    if (!text->layout.count && text->names_at) {
        jt_sacct_fail(
            err, "the header of fixed-width output needs the line of dashes below it, which shows the columns");
        return at_line(text, text->names_at, err);
    }
    if (!text->after_row && !text->header && !set_aside && head[strspn(head, " \t\n")] &&
        !strstr(head, text->layout.delimiter)) {
        jt_sacct_fail(err, "no line has the fields that --columns names; name what stands between them with "
                           "--delimiter. Fixed-width output needs its header");
        return at_line(text, 1, err);
    }
    if (text->lone_steps && !text->has_jobs && !set_aside)
        return jt_sacct_fail(err, "%s has only rows of steps, and a step is of no use without its job's row", name);
    if (text->lone_steps && !set_aside && !reading->options->quiet)
        jt_log("%s: %" PRId64 " rows of steps were left out, because they do not follow their job's row", name,
               text->lone_steps);
    if (text->starts_at_submit && !reading->options->quiet)
        jt_log("%s has neither Start nor End, so its runs are dated by Submit, and may count on too early a day",
               name);
    return 0;
}

static int read_lines(struct text *text, struct jt_error *err)
{
    const struct jt_read_options *options = text->reading->options;
    int64_t set_aside = text->reading->counts->set_aside;
    if (options->columns) {
        if (jt_sacct_layout_from_list(&text->layout, options, err) < 0 ||
            jt_sacct_layout_check(&text->layout, err) < 0)
            return at_line(text, 1, err);
        jt_sacct_choose_delimiter(&text->layout, jt_input_head(text->reading->input));
    }
    if (jt_reading_each_line(text->reading, take_line, text, err) < 0 || end_begun(text, err) < 0)
        return -1;
    return check_outcome(text, text->reading->counts->set_aside - set_aside, err);
}

static int pass_all(struct text *text, struct jt_error *err)
{
    return pass_oldest(text, text->count, err) < 0 ? -1 : jt_forgery_filter_flush(text->filter, err);
}

static int read_text(struct jt_reading *reading, struct jt_error *err)
{
    g_autofree struct text *text = jt_alloc(1, sizeof *text);
    struct jt_error later;
    g_autoptr(jt_forgery_filter) filter = jt_forgery_filter_new(reading, JT_SACCT_TEXT);
    text->reading = reading;
    text->filter = filter;
    int result = read_lines(text, err);
    /* Rows that came before a fault of the file are good; after a fault of the database nothing can be stored. */
    if (result == 0)
        result = pass_all(text, err);
    else if (err->errnum == EINVAL)
        pass_all(text, &later);
    drop(text, 0, text->count);
    free(text->begun);
    free(text->header);
    free(text->names);
    free(text->refused_id);
    return result;
}

const struct jt_reader jt_sacct_text_reader = {
    .name = "sacct text",
    .description = "sacct -P and sacct's fixed-width output",
    .source = "sacct",
    .recognises = recognises,
    .read = read_text,
};

/* sacct_text.c: sacct -P and -p. Tells headers, rows, the further lines of a row, and stray text apart. */
#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "ingest/readers/slurm/forgery.h"
#include "ingest/readers/slurm/sacct_layout.h"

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
    bool after_row;
    char *begun; /* a row that may go on */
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
    if (!after && jt_text_ends_with(id, ".0") && fields[JT_SACCT_USER] && *fields[JT_SACCT_USER]) {
        jt_sacct_fail(&text->reading->problem,
                      "%.40s is a step's id, but its row names a user: was a job's id saved as a decimal number?",
                      id);
        return jt_reading_set_aside(text->reading, line, evidence, err);
    }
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

/* A spreadsheet saves step 123.0 as 123. Unlike its job, a step names no user and no partition. */
static bool is_step(const struct text *text, const char *const fields[], const char *id)
{
    static const enum jt_sacct_field of_jobs[] = { JT_SACCT_USER, JT_SACCT_UID, JT_SACCT_PARTITION };
    const struct job *last = text->count ? &text->held[text->count - 1] : NULL;
    if (strchr(id, '.') && !strchr(id, '[')) /* a long list of pending tasks ends in "..." */
        return true;
    for (size_t i = 0; i < JT_COUNT(of_jobs); i++)
        if (fields[of_jobs[i]] && *fields[of_jobs[i]])
            return false;
    return last && strcmp(last->id, id) == 0 && (last->record.user || last->record.partition);
}

/* Every other source knows such a job by a number that cannot be worked out from its name. */
static int check_raw_id(const struct jt_sched_record *s, const char *const fields[], struct jt_error *err)
{
    if (fields[JT_SACCT_RAW_ID] || !jt_known(s->started_at) || !s->raw_id || !strpbrk(s->raw_id, "_+"))
        return 0;
    return jt_fail(err, EINVAL, "job %.40s needs the column JobIDRaw, or it could count twice with another source",
                   s->job_id);
}

static int add_row(struct text *text, const char *const fields[JT_SACCT_FIELD_COUNT], int64_t line,
                   const char *evidence, struct jt_error *err)
{
    const char *id = fields[fields[JT_SACCT_RAW_ID] ? JT_SACCT_RAW_ID : JT_SACCT_JOB_ID];
    struct jt_error *problem = &text->reading->problem;
    if (is_step(text, fields, id))
        return add_step(text, fields, id, line, evidence, err);
    /* The rows before a job's steps are beyond doubt, so jobs with very many steps need not pile up. */
    bool large = text->count && text->held[text->count - 1].steps.kept.text.size > STEP_BYTES_HELD;
    if (large && pass_oldest(text, text->count, err) < 0)
        return -1;
    if (text->count == JOBS_HELD && pass_oldest(text, JOBS_HELD / 2, err) < 0)
        return -1;
    struct jt_sched_record run = jt_blank_record();
    int outcome = jt_sacct_row_convert(&run, fields, text->reading->options->zone, problem);
    if (outcome == JT_UNUSABLE || (outcome == JT_TO_KEEP && check_raw_id(&run, fields, problem) < 0)) {
        jt_hint(problem, "%s", JT_SACCT_ADVICE);
        return jt_reading_take(text->reading, JT_UNUSABLE, &run, line, evidence, err);
    }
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
        found = jt_sacct_layout_from_header(&layout, lines.items[i]);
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
    jt_auto(jt_sacct_match) match = jt_sacct_match(&text->layout, row);
    jt_sacct_match_explain(&match, &text->layout, &text->reading->problem);
    return jt_reading_set_aside(text->reading, line, evidence(text, row), err);
}

static int set_aside_begun(struct text *text, struct jt_error *err)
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
    struct jt_error *problem = &text->reading->problem;
    text->after_row = true;
    if (match->fit == JT_SACCT_FITS_TWICE)
        return set_aside(text, row->text, row->number, err);
    if (!row->unterminated || !end_is_in_doubt(&text->layout, match))
        return add_row(text, match->fields, row->number, evidence(text, row->text), err);
    jt_sacct_fail(problem, "the file ends without a newline, so %s may be cut short; if it is whole, add one",
                  text->layout.columns[text->layout.count - 1].name);
    return jt_reading_set_aside(text->reading, row->number, evidence(text, row->text), err);
}

/* Returns 1 if the line was a part of the row that has begun. */
static int continue_row(struct text *text, const struct jt_line *line, struct jt_error *err)
{
    g_autofree char *joined = jt_format("%s\n%s", text->begun, line->text);
    struct jt_line row = { joined, text->begun_at, line->unterminated };
    jt_auto(jt_sacct_match) match = jt_sacct_match(&text->layout, joined);
    if (match.fit >= JT_SACCT_FITS_TWICE) {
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

/* A line that neither is nor begins a row: a damaged one, more of the last column, or a prompt or title. */
static int take_stray(struct text *text, const struct jt_sacct_match *match, const struct jt_line *line,
                      struct jt_error *err)
{
    const struct jt_sacct_column *last = &text->layout.columns[text->layout.count - 1];
    bool in_text = text->after_row && last->kind == JT_SACCT_IS_FREE;
    if (!match->has_id && strstr(line->text, "sacct ")) /* the command that made the file */
        return 0;
    size_t filled = 0;
    for (size_t i = 0; i < match->pieces.count; i++)
        filled += *match->pieces.items[i] != '\0';
    if ((match->has_id && (filled > 1 || line->unterminated)) ||
        (filled > 2 && (!in_text || match->pieces.count >= text->layout.count)))
        return set_aside(text, line->text, line->number, err);
    if (in_text && last->field == JT_SACCT_NAME)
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

static int take_line(void *context, const struct jt_line *line, struct jt_error *err)
{
    struct text *text = context;
    struct jt_sacct_layout header;
    if ((!text->begun || text->begun_row_like) && jt_sacct_layout_from_header(&header, line->text))
        return set_aside_begun(text, err) < 0 ? -1 : take_header(text, &header, line, err);
    if (!text->layout.count)
        return 0;
    int decided = text->announced.count ? decide_on_header(text, line, err) : 0;
    if (decided)
        return decided;
    jt_auto(jt_sacct_match) match = jt_sacct_match(&text->layout, line->text);
    /* Of two lines that both look like rows, the first is a damaged one, and not the start of a long name. */
    bool apart = text->begun_row_like && (match.row_like || match.fit >= JT_SACCT_FITS_TWICE);
    int continued = text->begun && !apart ? continue_row(text, line, err) : 0;
    if (continued)
        return continued;
    return set_aside_begun(text, err) < 0 ? -1 : take_new_line(text, &match, line, err);
}

static int read_lines(struct text *text, struct jt_error *err)
{
    const char *columns = text->reading->options->columns, *head = jt_input_head(text->reading->input);
    if (columns && (jt_sacct_layout_from_list(&text->layout, columns, head, err) < 0 ||
                    jt_sacct_layout_check(&text->layout, err) < 0))
        return at_line(text, 1, err);
    if (jt_input_each_line(text->reading->input, take_line, text, err) < 0 || set_aside_begun(text, err) < 0)
        return -1;
    if (text->after_row || !head[strspn(head, " \t\n")] || strstr(head, text->layout.delimiter))
        return 0;
    jt_sacct_fail(err, "no line has the fields that --columns names, with a delimiter between them");
    return at_line(text, 1, err);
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
    return result;
}

const struct jt_reader jt_sacct_text_reader = {
    .name = "sacct text",
    .description = "sacct -P",
    .source = "sacct",
    .recognises = recognises,
    .read = read_text,
};

/* The Standard Workload Format 2.2: one line of 18 numbers per job, of which -1 is unknown. */
#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "ingest/readers/reader.h"
#include "record/series.h"

enum field {
    JOB,
    SUBMIT,
    WAIT,
    RUN_TIME,
    PROCESSORS,
    CPU_USED,
    MEMORY_USED,
    PROCESSORS_ASKED,
    TIME_ASKED,
    MEMORY_ASKED,
    STATUS,
    USER,
    GROUP,
    PROGRAM,
    QUEUE,
    PARTITION,
    PRECEDING_JOB,
    THINK_TIME,
    FIELD_COUNT
};
enum status { FAILED, COMPLETED, PART, LAST_PART_COMPLETED, LAST_PART_FAILED, CANCELLED };

#define BLANKS " \t"

struct row {
    double values[FIELD_COUNT];
    bool extended; /* it has further columns */
};

struct trace {
    struct jt_reading *reading;
    int64_t origin;  /* UnixStartTime */
    bool parts_only; /* a job that was preempted has no line for the whole of it */
    char header[48]; /* for a replay. Without "Preemption" it passes over a part, which means nothing alone */
    bool has_begun, has_warned;
    int64_t split_job, split_submit, split_end; /* of the last part read */
};

/* Returns how many fields were read before one that is missing or no number. */
static int read_row(const char *text, struct row *row)
{
    for (int i = 0; i < FIELD_COUNT; i++) {
        text += strspn(text, BLANKS);
        size_t length = strcspn(text, BLANKS "\n");
        if (!length || strspn(text, "0123456789+-.eE") != length)
            return i;
        char *end;
        row->values[i] = g_ascii_strtod(text, &end);
        if (end != text + length || !(fabs(row->values[i]) < 1e15))
            return i;
        text = end;
    }
    text += strspn(text, BLANKS);
    row->extended = *text && *text != '\n';
    return FIELD_COUNT;
}

static int64_t amount(const struct row *row, enum field field, int64_t unit)
{
    double value = row->values[field] * (double)unit;
    return value >= 0 && value < 0x1p62 ? (int64_t)(value + 0.5) : JT_UNKNOWN;
}

static int64_t for_all_processors(const struct row *row, enum field field, int64_t unit)
{
    int64_t total = jt_scale(amount(row, field, unit), amount(row, PROCESSORS, 1), 1);
    return total <= JT_VALUE_MAX ? total : JT_UNKNOWN;
}

/* A bare number could be taken for a real user's id. */
static char *label(const struct row *row, enum field field, const char *kind)
{
    int64_t number = amount(row, field, 1);
    return jt_known(number) ? jt_format("%s%" PRId64, kind, number) : NULL;
}

static const char *header_value(const char *comment, const char *key)
{
    comment += strspn(comment, ";" BLANKS);
    if (g_ascii_strncasecmp(comment, key, strlen(key)) != 0)
        return NULL;
    comment += strlen(key);
    comment += strspn(comment, BLANKS);
    return *comment == ':' ? comment + 1 + strspn(comment + 1, BLANKS) : NULL;
}

static int read_header(struct trace *trace, const struct jt_line *line, struct jt_error *err)
{
    const char *value = header_value(g_strchomp(line->text), "Preemption");
    if (value)
        trace->parts_only = g_ascii_strcasecmp(value, "Yes") == 0;
    value = header_value(line->text, "UnixStartTime");
    if (!value)
        return 0;
    trace->origin = jt_scale(jt_parse_count(value), JT_SECOND, 1);
    snprintf(trace->header, sizeof trace->header, "; UnixStartTime: %" PRId64, trace->origin / JT_SECOND);
    trace->reading->prelude = jt_known(trace->origin) ? trace->header : NULL;
    if (jt_known(trace->origin) || !*value || jt_text_equal(value, "-1"))
        return 0;
    jt_fail(err, EINVAL, "%s:%" PRId64 ": UnixStartTime is \"%.40s\", not a whole number",
            jt_input_name(trace->reading->input), line->number, value);
    return jt_hint(err, "Give the start of the trace in seconds since 1970.");
}

static bool is_part(const struct row *row)
{
    int64_t status = amount(row, STATUS, 1);
    return status >= PART && status <= LAST_PART_FAILED;
}

/* A later part of a job waits from the end of the part before it. */
static void read_times(struct jt_sched_record *s, struct trace *trace, const struct row *row)
{
    int64_t submit = amount(row, SUBMIT, JT_SECOND), wait = amount(row, WAIT, JT_SECOND);
    int64_t ready = jt_known(submit) ? jt_add(submit, trace->origin) : JT_UNKNOWN;
    if (is_part(row) && amount(row, JOB, 1) == trace->split_job &&
        (!jt_known(submit) || submit == trace->split_submit))
        ready = trace->split_end;
    else
        trace->split_submit = submit;
    s->elapsed_ms = amount(row, RUN_TIME, JT_SECOND);
    if (jt_known(ready)) {
        s->submitted_at = jt_known(wait) ? ready : JT_UNKNOWN; /* or the wait would show as 0 */
        s->started_at = jt_min(jt_add(ready, wait), JT_TIME_MAX + 1);
        s->ended_at = jt_add(s->started_at, s->elapsed_ms);
    }
    trace->split_job = amount(row, STATUS, 1) == PART ? amount(row, JOB, 1) : JT_UNKNOWN;
    trace->split_end = s->ended_at;
}

static void read_run(struct jt_sched_record *s, const struct row *row)
{
    static const char *const states[] = {
        [FAILED] = "failed",           [COMPLETED] = "completed",
        [PART] = "preempted",          [LAST_PART_COMPLETED] = "completed",
        [LAST_PART_FAILED] = "failed", [CANCELLED] = "cancelled",
    };
    int64_t status = amount(row, STATUS, 1);
    s->raw_id = label(row, JOB, "");
    s->job_id = jt_strdup(s->raw_id);
    s->user = label(row, USER, "user");
    s->account = label(row, GROUP, "group");
    s->partition = label(row, PARTITION, "partition");
    s->qos = label(row, QUEUE, "queue");
    s->state = jt_known(status) && status <= CANCELLED ? jt_strdup(states[status]) : NULL;
    s->cpus = amount(row, PROCESSORS, 1);
    s->time_limit_ms = row->values[TIME_ASKED] > 0 ? amount(row, TIME_ASKED, JT_SECOND) : JT_UNKNOWN;
    if (row->extended) /* such dialects have other units, or fillers, in the fields below */
        return;
    s->stated_cpu_us = for_all_processors(row, CPU_USED, JT_MILLION);
    if (row->values[MEMORY_USED] > 0)
        s->stated_memory_bytes = for_all_processors(row, MEMORY_USED, JT_KIB);
    if (row->values[MEMORY_ASKED] > 0)
        s->memory_bytes = for_all_processors(row, MEMORY_ASKED, JT_KIB);
}

/* Of a job without a run time or processors, only a cancellation shows that it never started. It waited until then.
 */
static int read_unstarted(struct jt_sched_record *s, const struct trace *trace, const struct row *row)
{
    int64_t submit = amount(row, SUBMIT, JT_SECOND), wait = amount(row, WAIT, JT_SECOND);
    if (amount(row, STATUS, 1) != CANCELLED || row->values[RUN_TIME] > 0 || row->values[CPU_USED] > 0 ||
        !jt_known(submit))
        return JT_NOTHING_TO_KEEP;
    read_run(s, row);
    s->submitted_at = jt_add(submit, trace->origin);
    s->ended_at = jt_known(wait) ? jt_add(s->submitted_at, wait) : JT_UNKNOWN;
    return jt_keep_if_ended(s);
}

static int take_row(struct trace *trace, const struct row *row, const struct jt_line *line, struct jt_error *err)
{
    const double ten_years = 3.2e8; /* a larger submit time is taken to count from 1970 on purpose */
    if (is_part(row) && !trace->parts_only)
        return 0;
    struct jt_sched_record run = jt_blank_record();
    if (row->values[RUN_TIME] < 0 || row->values[PROCESSORS] <= 0)
        return jt_reading_take(trace->reading, read_unstarted(&run, trace, row), &run, line->number, line->text,
                               err);
    if (!jt_known(trace->origin) && row->values[SUBMIT] < ten_years && !trace->has_warned) {
        jt_log("%s has no \"; UnixStartTime:\" line, so its times count from 1970",
               jt_input_name(trace->reading->input));
        trace->has_warned = true;
    }
    read_times(&run, trace, row);
    read_run(&run, row);
    return jt_reading_take(trace->reading, JT_TO_KEEP, &run, line->number, line->text, err);
}

static int take_line(void *context, const struct jt_line *line, struct jt_error *err)
{
    struct trace *trace = context;
    const char *text = line->text + strspn(line->text, BLANKS);
    struct row row;
    if (*text == ';')
        return read_header(trace, line, err);
    int fields = read_row(text, &row);
    if (!*text || (fields < 2 && !trace->has_begun)) /* a prompt or a title */
        return 0;
    trace->has_begun = true;
    if (fields == FIELD_COUNT)
        return take_row(trace, &row, line, err);
    jt_fail(&trace->reading->problem, EINVAL, "field %d of %d is missing or not a number", fields + 1, FIELD_COUNT);
    if (line->unterminated)
        jt_hint(&trace->reading->problem, "The file ends within this line. It may be cut short.");
    return jt_reading_set_aside(trace->reading, line->number, line->text, err);
}

static int read_file(struct jt_reading *reading, struct jt_error *err)
{
    struct trace trace = { reading, .origin = JT_UNKNOWN, .split_job = JT_UNKNOWN, .split_end = JT_UNKNOWN };
    return jt_reading_each_line(reading, take_line, &trace, err);
}

/* A row or a header must come early, and not below sacct's header, where it would be part of a job's name. */
static bool recognises(const struct jt_reading *reading)
{
    enum { OTHER_LINES_MAX = 5 };
    const char *line = jt_input_head(reading->input);
    struct row row;
    for (int others = 0; !reading->options->columns && others <= OTHER_LINES_MAX && *line;) {
        line += strspn(line, BLANKS "\n");
        size_t length = strcspn(line, "\n");
        if (*line == ';' ? header_value(line, "UnixStartTime") != NULL : read_row(line, &row) == FIELD_COUNT)
            return true;
        g_autofree char *lower = g_ascii_strdown(line, (gssize)length);
        if (*line != ';')
            others += strstr(lower, "jobid") ? OTHER_LINES_MAX + 1 : 1;
        line += length;
    }
    return false;
}

const struct jt_reader jt_swf_reader = {
    .name = "SWF",
    .description = "SWF",
    .source = "swf",
    .recognises = recognises,
    .read = read_file,
};

/* sacct --json, and slurmrestd's replies from the database. One release speaks several versions and may name its
 * own only at the end, so each value is read by its shape. */
#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "ingest/readers/json_stream.h"
#include "ingest/readers/slurm/sacct_row.h"

static int64_t amount(const json_t *item, const char *path, int64_t unit)
{
    return jt_scale(jt_json_slurm_count(item, path), unit, 1);
}

/* For values where 0 stands for "none". */
static int64_t positive(const json_t *item, const char *path, int64_t unit)
{
    int64_t value = amount(item, path, unit);
    return value > 0 ? value : JT_UNKNOWN;
}

/* From v0.0.40 a list: the base state, then flags. A requeued or resized run has the base state PENDING. */
static char *read_state(const json_t *words)
{
    for (size_t i = 0; i < json_array_size(words); i++) {
        const char *word = jt_json_string_at(json_array_get(words, i), "");
        if (jt_text_equal(word, "REQUEUED") || jt_text_equal(word, "RESIZING") || jt_text_equal(word, "REVOKED"))
            return jt_slurm_state(word);
    }
    return jt_slurm_state(jt_json_string_at(json_is_array(words) ? json_array_get(words, 0) : words, ""));
}

static void read_times(struct jt_sched_record *s, const json_t *job)
{
    const json_t *time = json_object_get(job, "time");
    s->submitted_at = positive(time, "submission", JT_SECOND);
    s->started_at = positive(time, "start", JT_SECOND);
    s->elapsed_ms = amount(time, "elapsed", JT_SECOND);
    s->time_limit_ms = positive(time, "limit", JT_MINUTE);
    if (!jt_text_equal(s->state, "running") && !jt_text_equal(s->state, "suspended"))
        s->ended_at = positive(time, "end", JT_SECOND);

    /* Before Slurm 22.05.8, `start` holds the eligible time. Those versions do not wrap their numbers. */
    bool suspect = !json_is_object(json_object_get(time, "limit")) &&
                   jt_json_slurm_count(time, "start") == jt_json_slurm_count(time, "eligible");
    if (suspect && jt_known(s->ended_at) && jt_known(s->elapsed_ms))
        s->started_at =
            jt_max(s->started_at, s->ended_at - jt_add(s->elapsed_ms, amount(time, "suspended", JT_SECOND)));
}

static void read_ids(struct jt_sched_record *s, const json_t *job)
{
    int64_t id = positive(job, "job_id", 1);
    if (!jt_known(id))
        return;
    s->raw_id = jt_format("%" PRId64, id);
    g_autofree char *part = jt_json_part_id(job, "array.job_id", '_', "array.task_id");
    if (!part)
        part = jt_json_part_id(job, "het.job_id", '+', "het.job_offset");
    jt_slurm_job_id(s, part ? part : s->raw_id);
}

static char *own_or_association(const json_t *job, const char *key)
{
    return jt_json_copy_at(*jt_json_string_at(job, key) ? job : json_object_get(job, "association"), key);
}

static void read_texts(struct jt_sched_record *s, const json_t *job)
{
    s->cluster = own_or_association(job, "cluster");
    s->user = own_or_association(job, "user");
    s->account = own_or_association(job, "account");
    s->name = jt_json_copy_at(job, "name");
    s->partition = jt_json_copy_at(job, "partition");
    s->qos = jt_json_copy_at(job, "qos");
    s->reservation = jt_json_copy_at(job, "reservation.name");
    s->constraints = jt_json_copy_at(job, "constraints");
    s->hosts = jt_json_copy_at(job, "nodes");
}

static void read_exit(struct jt_sched_record *s, const json_t *job)
{
    const json_t *exit = json_object_get(job, "exit_code");
    s->exit_signal = jt_max(positive(exit, "signal.id", 1), positive(exit, "signal.signal_id", 1));
    s->exit_code = jt_known(s->exit_signal) ? 0 : amount(exit, "return_code", 1);
    /* Up to v0.0.39, whose status is not yet a list, every normal exit is given as a success. */
    if (jt_text_equal(jt_json_string_at(exit, "status"), "SUCCESS") && !jt_text_equal(s->state, "completed"))
        s->exit_code = JT_UNKNOWN;
}

/* Spelled as sacct's text spells it, so that both go by the same rules. */
static int read_allocation(struct jt_sched_record *s, const json_t *job, struct jt_error *err)
{
    const json_t *entries = jt_json_at(job, "tres.allocated");
    jt_auto(jt_buffer) spelled = { 0 };
    for (size_t i = 0; i < json_array_size(entries); i++) {
        const json_t *entry = json_array_get(entries, i);
        const char *type = jt_json_string_at(entry, "type"), *name = jt_json_string_at(entry, "name");
        int64_t count = amount(entry, "count", 1);
        if (jt_known(count))
            jt_buffer_printf(&spelled, "%s%s%s=%" PRId64 ",", type, *name ? "/" : "", name, count);
        else if (*name)
            jt_buffer_printf(&spelled, "%s/%s=unknown,", type, name); /* GPUs must not go uncharged unnoticed */
    }
    if (jt_slurm_tres(s, spelled.data, err) < 0)
        return -1;
    s->nodes = jt_or(s->nodes, positive(job, "allocation_nodes", 1));
    return JT_RAN;
}

static int64_t cpu_time(const json_t *time, const char *kind)
{
    const json_t *parts = json_object_get(time, kind);
    int64_t whole = amount(parts, "seconds", JT_MILLION);
    return jt_known(whole) ? jt_add(whole, amount(parts, "microseconds", 1)) : JT_UNKNOWN;
}

static int64_t cpu_used(const json_t *job_or_step)
{
    const json_t *time = json_object_get(job_or_step, "time");
    int64_t total = cpu_time(time, "total");
    return total > 0 ? total : jt_max(total, jt_add(cpu_time(time, "user"), cpu_time(time, "system")));
}

static int64_t memory_in(const json_t *entries)
{
    for (size_t i = 0; i < json_array_size(entries); i++)
        if (jt_text_equal(jt_json_string_at(json_array_get(entries, i), "type"), "mem"))
            return positive(json_array_get(entries, i), "count", 1);
    return JT_UNKNOWN;
}

/* A step's `tres.requested` is what it was measured to use. It is empty where Slurm measures nothing. */
static void read_usage(struct jt_sched_record *s, const json_t *job)
{
    const json_t *steps = json_object_get(job, "steps");
    int64_t cpu_us = JT_UNKNOWN;
    bool measured = false;
    for (size_t i = 0; i < json_array_size(steps); i++) {
        const json_t *step = json_array_get(steps, i), *total = jt_json_at(step, "tres.requested.total"),
                     *most = jt_json_at(step, "tres.requested.max");
        int64_t tasks = jt_or(positive(step, "tasks.count", 1), 1);
        s->stated_memory_bytes =
            jt_max(s->stated_memory_bytes, jt_or(memory_in(total), jt_scale(memory_in(most), tasks, 1)));
        g_autofree char *state = read_state(json_object_get(step, "state"));
        s->stated_oom |= jt_text_equal(state, "out_of_memory");
        cpu_us = jt_add(cpu_us, cpu_used(step));
        measured |= json_array_size(total) || json_array_size(most);
    }
    if (cpu_us <= 0 && !measured)
        cpu_us = cpu_used(job);
    if ((cpu_us > 0 || measured) && cpu_us < INT64_MAX)
        s->stated_cpu_us = cpu_us;
}

static bool is_numeric(const json_t *job, const char *path)
{
    const json_t *value = jt_json_at(job, path);
    return json_is_number(value) || json_is_null(value) || json_is_number(json_object_get(value, "number"));
}

static int read_run(struct jt_sched_record *s, const json_t *job, struct jt_error *err)
{
    if (!is_numeric(job, "time.start") || !is_numeric(job, "time.end") || !jt_json_at(job, "nodes")) {
        jt_fail(err, EINVAL, "the job lacks nodes, or numbers for time.start and time.end");
        return jt_hint(err, "Use sacct --json, or slurmrestd's /slurmdb/. squeue and scontrol write another form.");
    }
    s->state = read_state(jt_json_at(job, "state.current"));
    read_texts(s, job);
    read_times(s, job);
    if (!s->hosts || jt_text_equal(s->hosts, "None assigned") || jt_text_equal(s->state, "pending"))
        return JT_NEVER_RAN;
    if (!jt_known(s->started_at) && !jt_known(positive(job, "time.elapsed", 1)))
        return JT_NEVER_RAN;
    read_ids(s, job);
    if (jt_known(s->ended_at)) {
        read_exit(s, job);
        read_usage(s, job);
    }
    return read_allocation(s, job, err);
}

/* No evidence is kept: a job may hold its script. */
static int take_job(struct jt_reading *reading, const struct jt_json_item *item, struct jt_error *err)
{
    struct jt_sched_record run = jt_blank_record();
    int outcome = read_run(&run, item->value, &reading->problem);
    return jt_reading_take(reading, outcome, &run, item->line, "", err);
}

/* Notes the first error for the end, since the jobs that follow it are still good. */
static int take_error(struct jt_reading *reading, const struct jt_json_item *item, struct jt_error *err)
{
    (void)err;
    const json_t *error = item->value;
    enum { NOTHING_FOUND = 9003 }; /* later versions make it a warning */
    struct jt_error *reported = item->context;
    if (reported->errnum || jt_json_slurm_count(error, "error_number") == NOTHING_FOUND)
        return 0;
    const char *cause = jt_json_string_at(error, "error"), *detail = jt_json_string_at(error, "description");
    jt_fail(reported, EINVAL, "%s:%" PRId64 ": Slurm reported an error, so jobs may be missing: %.200s%s%.200s",
            jt_input_name(reading->input), item->line, cause, *cause && *detail ? ": " : "", detail);
    jt_hint(reported, "The jobs in the file were read. Make the file again, and import it again.");
    return 0;
}

static int read_file(struct jt_reading *reading, struct jt_error *err)
{
    static const struct jt_json_container containers[] = { { "jobs", take_job }, { "errors", take_error }, { 0 } };
    struct jt_error reported = { 0 };
    if (jt_json_stream(reading, containers, &reported, err) < 0)
        return -1;
    if (!reported.errnum)
        return 0;
    *err = reported;
    return -1;
}

/* A reply that failed may have no `jobs`. */
static bool recognises(const struct jt_reading *reading)
{
    return jt_json_head_has(reading, "jobs") ||
           (jt_json_head_has(reading, "meta") && jt_json_head_has(reading, "errors") &&
            strstr(jt_input_head(reading->input), "\"error_number\""));
}

const struct jt_reader jt_sacct_json_reader = {
    .name = "sacct JSON",
    .description = "sacct --json",
    .source = "sacct",
    .recognises = recognises,
    .read = read_file,
};

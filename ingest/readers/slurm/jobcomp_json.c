/* The flat objects of Slurm's jobcomp/kafka and jobcomp/elasticsearch, one after another. */
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

#include "ingest/readers/json_stream.h"
#include "ingest/readers/local_time.h"
#include "ingest/readers/slurm/slurm_values.h"
#include "lib/base/memory.h"
#include "lib/base/number.h"
#include "lib/base/text.h"

/* All that is read, and so all that is kept of a record that is set aside. Others hold the job's script. */
static const char *const used_keys[] = {
    "jobid",
    "cluster",
    "username",
    "user_id",
    "account",
    "partition",
    "qos",
    "job_name",
    "reservation_name",
    "features",
    "@submit",
    "@start",
    "@end",
    "elapsed",
    "time_limit",
    "total_cpus",
    "total_nodes",
    "nodes",
    "tres_alloc",
    "state",
    "exit_code",
    "array_job_id",
    "array_task_id",
    "het_job_id",
    "het_job_offset",
    "pack_job_id",
    "pack_job_offset",
};

static char *text_or_unknown(const json_t *job, const char *key)
{
    return jt_text_equal(jt_json_text_at(job, key), "(null)") ? NULL : jt_json_copy_at(job, key);
}

static int read_time(const json_t *job, const char *key, GTimeZone *utc, int64_t *time, struct jt_error *err)
{
    const json_t *value = json_object_get(job, key);
    const char *text = jt_json_text_at(job, key);
    *time = jt_moment_read(utc, text).early;
    if (*time == 0)
        *time = JT_UNKNOWN;
    else if (!jt_known(*time) && value && !json_is_null(value) && !jt_text_equal(text, "Unknown"))
        return jt_fail(err, EINVAL, "%s is not a time such as 2025-01-31T22:00:00", key);
    return 0;
}

static int read_times(struct jt_sched_record *s, const json_t *job, GTimeZone *utc, struct jt_error *err)
{
    if (read_time(job, "@submit", utc, &s->submitted_at, err) < 0 ||
        read_time(job, "@start", utc, &s->started_at, err) < 0 ||
        read_time(job, "@end", utc, &s->ended_at, err) < 0)
        return -1;
    s->time_limit_ms = jt_scale(jt_json_slurm_count(job, "time_limit"), JT_SECOND, 1);
    s->elapsed_ms = 0;
    if (!jt_known(s->started_at) || !jt_known(s->ended_at))
        return 0;
    if (s->ended_at < s->started_at)
        return jt_fail(err, EINVAL, "the run ends before it starts");
    s->elapsed_ms = s->ended_at - s->started_at;
    /* `elapsed` counts from the job's first start. If that lies before this run's, the job was resized, and sacct
     * gives the time of the resize as the submit time too. */
    if (jt_scale(jt_json_slurm_count(job, "elapsed"), JT_SECOND, 1) > s->elapsed_ms)
        s->submitted_at = s->started_at;
    return 0;
}

/* NULL if the job is not such a part. */
static char *part_id(const json_t *job, const char *parent_key, char separator, const char *index_key)
{
    int64_t parent = jt_json_slurm_count(job, parent_key), index = jt_json_slurm_count(job, index_key);
    return parent > 0 && jt_known(index) ? jt_format("%" PRId64 "%c%" PRId64, parent, separator, index) : NULL;
}

static void read_ids(struct jt_sched_record *s, const json_t *job)
{
    s->raw_id = jt_format("%" PRId64, jt_json_slurm_count(job, "jobid"));
    char *part = part_id(job, "array_job_id", '_', "array_task_id");
    if (!part)
        part = part_id(job, "het_job_id", '+', "het_job_offset");
    if (!part)
        part = part_id(job, "pack_job_id", '+', "pack_job_offset");
    jt_slurm_job_id(s, part ? part : s->raw_id);
    free(part);
}

static void read_texts(struct jt_sched_record *s, const json_t *job)
{
    const char *state = jt_json_text_at(job, "state");
    int64_t uid = jt_json_slurm_count(job, "user_id");
    s->source = jt_strdup(JT_SOURCE_JOBCOMP);
    if (!jt_text_equal(jt_json_text_at(job, "cluster"), "unknown"))
        s->cluster = text_or_unknown(job, "cluster");
    s->user = text_or_unknown(job, "username");
    if (!s->user && jt_known(uid))
        s->user = jt_format("%" PRId64, uid);
    s->name = jt_json_copy_at(job, "job_name");
    s->account = text_or_unknown(job, "account");
    s->partition = text_or_unknown(job, "partition");
    s->qos = text_or_unknown(job, "qos");
    s->reservation = text_or_unknown(job, "reservation_name");
    s->constraints = text_or_unknown(job, "features");
    s->hosts = text_or_unknown(job, "nodes");
    /* A requeued job is pending again by the time its record is written. */
    s->state = jt_slurm_state(!jt_known(s->ended_at)            ? "RUNNING"
                              : jt_text_equal(state, "PENDING") ? "REQUEUED"
                                                                : state);
}

/* Returns 1 for a run, and 0 for a job that never ran. */
static int read_run(struct jt_sched_record *s, const json_t *job, GTimeZone *utc, struct jt_error *err)
{
    if (jt_json_slurm_count(job, "jobid") <= 0)
        return jt_fail(err, EINVAL, "the record has no jobid that is a whole number");
    if (read_times(s, job, utc, err) < 0)
        return -1;
    read_ids(s, job);
    read_texts(s, job);
    int64_t nodes = jt_json_slurm_count(job, "total_nodes");
    if (jt_text_equal(s->hosts, "None assigned") || (!s->hosts && (nodes == 0 || s->elapsed_ms == 0)))
        return 0;
    if (jt_slurm_tres(s, jt_json_text_at(job, "tres_alloc"), err) < 0)
        return -1;
    s->cpus = jt_or(s->cpus, jt_json_slurm_count(job, "total_cpus"));
    s->nodes = jt_or(s->nodes, nodes);
    jt_slurm_exit(s, jt_json_text_at(job, "exit_code"));
    /* Checked here, where there is evidence to keep. The cluster may still be given later. */
    struct jt_sched_record named = *s;
    named.cluster = s->cluster ? s->cluster : s->source;
    return jt_sched_record_check(&named, err) < 0 ? -1 : 1;
}

static int set_aside(struct jt_reading *reading, const json_t *job, int64_t line, const struct jt_error *problem,
                     struct jt_error *err)
{
    json_t *kept = json_object();
    for (size_t i = 0; i < JT_COUNT(used_keys); i++) {
        json_t *value = json_object_get(job, used_keys[i]);
        if (json_is_string(value) || json_is_number(value))
            json_object_set(kept, used_keys[i], value);
    }
    char *evidence = json_object_size(kept) ? json_dumps(kept, JSON_COMPACT) : NULL;
    int result = jt_reading_refuse(reading, line, evidence ? evidence : "", problem, err);
    free(evidence);
    json_decref(kept);
    return result;
}

static int take_job(struct jt_reading *reading, const char *key, const json_t *item, int64_t line, void *utc,
                    struct jt_error *err)
{
    (void)key;
    const json_t *document = json_object_get(item, "_source"); /* as Elasticsearch hands it back */
    const json_t *job = document ? document : item;
    struct jt_sched_record statement;
    struct jt_error problem;
    jt_fields_init(jt_sched_record_fields, &statement);
    int ran = read_run(&statement, job, utc, &problem);
    if (ran > 0)
        return jt_reading_run(reading, &statement, line, "", err);
    jt_fields_free(jt_sched_record_fields, &statement);
    if (ran < 0)
        return set_aside(reading, job, line, &problem, err);
    jt_reading_never_ran(reading);
    return 0;
}

static int read_file(struct jt_reading *reading, struct jt_error *err)
{
    GTimeZone *utc = g_time_zone_new_utc();
    int result = jt_json_stream(reading, NULL, take_job, utc, err);
    g_time_zone_unref(utc);
    return result;
}

static bool recognises(const struct jt_reading *reading)
{
    return jt_json_head_has(reading, "jobid") || jt_json_head_has(reading, "_source");
}

const struct jt_reader jt_jobcomp_json_reader = { "jobcomp JSON", "slurm", recognises, read_file };

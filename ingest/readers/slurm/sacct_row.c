#include "ingest/readers/slurm/sacct_row.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "ingest/readers/local_time.h"
#include "ingest/readers/slurm/slurm_values.h"
#include "lib/base/memory.h"
#include "lib/base/number.h"
#include "lib/base/text.h"
#include "lib/base/units.h"

const char *const jt_sacct_field_names[JT_SACCT_ANY_COUNT] = {
    [JT_SACCT_CLUSTER] = "Cluster",
    [JT_SACCT_JOB_ID] = "JobID",
    [JT_SACCT_RAW_ID] = "JobIDRaw",
    [JT_SACCT_USER] = "User",
    [JT_SACCT_UID] = "UID",
    [JT_SACCT_ACCOUNT] = "Account",
    [JT_SACCT_PARTITION] = "Partition",
    [JT_SACCT_QOS] = "QOS",
    [JT_SACCT_RESERVATION] = "Reservation",
    [JT_SACCT_STATE] = "State",
    [JT_SACCT_EXIT_CODE] = "ExitCode",
    [JT_SACCT_SUBMIT] = "Submit",
    [JT_SACCT_START] = "Start",
    [JT_SACCT_END] = "End",
    [JT_SACCT_ELAPSED] = "ElapsedRaw",
    [JT_SACCT_TIME_LIMIT] = "TimelimitRaw",
    [JT_SACCT_NODES] = "NNodes",
    [JT_SACCT_CPUS] = "NCPUS",
    [JT_SACCT_NODE_LIST] = "NodeList",
    [JT_SACCT_TRES] = "AllocTRES",
    [JT_SACCT_CONSTRAINTS] = "Constraints",
    [JT_SACCT_NAME] = "JobName",
    [JT_SACCT_ELAPSED_CLOCK] = "Elapsed",
    [JT_SACCT_TIME_LIMIT_CLOCK] = "Timelimit",
    [JT_SACCT_SUSPENDED] = "Suspended",
    [JT_SACCT_REQUESTED_MEMORY] = "ReqMem",
    [JT_SACCT_TOTAL_CPU] = "TotalCPU",
    [JT_SACCT_USER_CPU] = "UserCPU",
    [JT_SACCT_SYSTEM_CPU] = "SystemCPU",
    [JT_SACCT_MAX_RSS] = "MaxRSS",
    [JT_SACCT_TASKS] = "NTasks",
    [JT_SACCT_USAGE] = "TRESUsageInTot",
};

static char *text_or_unknown(const char *field)
{
    return field && *field ? jt_text_utf8(field) : NULL;
}

static const char *or_empty(const char *field)
{
    return field ? field : "";
}

bool jt_sacct_is_unset(const char *field)
{
    return !field || !*field || strcmp(field, "Unknown") == 0 || strcmp(field, "None") == 0;
}

int64_t jt_sacct_duration(const char *field)
{
    char text[32];
    if (!field || g_strlcpy(text, field, sizeof text) >= sizeof text)
        return JT_UNKNOWN;
    char *dash = strchr(text, '-'), *clock = dash ? dash + 1 : text;
    char *first = strchr(clock, ':'), *last = strrchr(clock, ':');
    /* HH:MM is a time that lost its seconds; sacct's MM:SS always has a fraction. */
    if (!first || strcspn(last + 1, ".") != 2 || (first == last && (dash || !strchr(last, '.'))))
        return JT_UNKNOWN;
    *first = *last = '\0';
    if (dash)
        *dash = '\0';
    const int64_t parts[] = { dash ? jt_scale(jt_parse_count(text), JT_DAY, 1) : 0,
                              first != last ? jt_scale(jt_parse_count(clock), JT_HOUR, 1) : 0,
                              jt_scale(jt_parse_count(first != last ? first + 1 : clock), JT_MINUTE, 1),
                              jt_scale(jt_parse_millionths(last + 1), JT_SECOND, JT_MILLION) };
    int64_t length = 0;
    for (size_t i = 0; i < JT_COUNT(parts); i++) {
        if (!jt_known(parts[i]))
            return JT_UNKNOWN;
        length = jt_add(length, parts[i]);
    }
    return length;
}

static int read_number(const char *const fields[], enum jt_sacct_field field, int64_t unit, int64_t *value,
                       struct jt_error *err)
{
    const char *text = or_empty(fields[field]);
    /* Without --noconvert, sacct writes 2048 CPUs or nodes as 2K. */
    *value = unit == 1 && jt_text_ends_with(text, "K") ? jt_parse_size(text, 1)
                                                       : jt_scale(jt_parse_count(text), unit, 1);
    if (jt_known(*value) || jt_sacct_is_unset(text))
        return 0;
    return jt_fail(err, EINVAL, "%s is \"%.40s\", not a whole number", jt_sacct_field_names[field], text);
}

static int read_moment(const char *const fields[], enum jt_sacct_field field, GTimeZone *zone,
                       struct jt_moment *moment, struct jt_error *err)
{
    *moment = jt_moment_read(zone, or_empty(fields[field]));
    if (jt_known(moment->early) || jt_sacct_is_unset(fields[field]))
        return 0;
    return jt_fail(err, EINVAL, "%s is \"%.40s\", not a whole number of seconds or a date and time",
                   jt_sacct_field_names[field], fields[field]);
}

static bool is_over(const char *state)
{
    static const char *const open[] = { "running", "suspended", "configuring", "stopped", "signaling" };
    for (size_t i = 0; i < JT_COUNT(open); i++)
        if (jt_text_equal(state, open[i]))
            return false;
    return true;
}

static int read_times(struct jt_sched_record *s, const char *const fields[], GTimeZone *zone, struct jt_error *err)
{
    struct jt_moment submit, start, end;
    if (read_moment(fields, JT_SACCT_SUBMIT, zone, &submit, err) < 0 ||
        read_moment(fields, JT_SACCT_START, zone, &start, err) < 0 ||
        read_moment(fields, JT_SACCT_END, zone, &end, err) < 0 ||
        read_number(fields, JT_SACCT_ELAPSED, JT_SECOND, &s->elapsed_ms, err) < 0)
        return -1;
    s->elapsed_ms = jt_or(s->elapsed_ms, jt_sacct_duration(fields[JT_SACCT_ELAPSED_CLOCK]));
    int64_t suspended = jt_min(jt_or(jt_sacct_duration(fields[JT_SACCT_SUSPENDED]), 0), JT_RUN_LONGEST);
    int64_t length = jt_known(s->elapsed_ms) ? jt_min(s->elapsed_ms, JT_RUN_LONGEST) + suspended : JT_UNKNOWN;
    /* Nothing starts before it is submitted. */
    bool late = submit.early > start.early && submit.early <= start.late;
    jt_moments_choose((struct jt_moment){ late ? start.late : start.early, start.late }, end, length,
                      &s->started_at, &s->ended_at);
    s->submitted_at = submit.late <= s->started_at ? submit.late : submit.early;
    int doubts = (submit.early != submit.late ? JT_DOUBT_SUBMIT : 0) |
                 (start.early != start.late ? JT_DOUBT_START : 0) | (end.early != end.late ? JT_DOUBT_END : 0);
    s->doubts = doubts ? doubts : JT_UNKNOWN;
    if (!is_over(s->state)) /* --truncate gives such a job an end */
        s->ended_at = JT_UNKNOWN;
    else if (!fields[JT_SACCT_END] && jt_known(length))
        s->ended_at = s->started_at + length;
    if (fields[JT_SACCT_ELAPSED] || fields[JT_SACCT_ELAPSED_CLOCK])
        return 0;
    if (jt_known(s->ended_at) && s->ended_at < s->started_at)
        return jt_fail(err, EINVAL, "the run ends before it starts");
    s->elapsed_ms = jt_known(s->ended_at) ? jt_max(s->ended_at - s->started_at - suspended, 0) : 0;
    return 0;
}

/* Before 21.08 ReqMem ends in c (for each CPU) or n (for each node). Some releases print the bit that means "for
 * each CPU" as part of the amount. 0 asks for all that a node has. */
static int64_t requested_memory(const struct jt_sched_record *s, const char *field)
{
    const int64_t per_cpu_flag = (INT64_C(1) << 31) * JT_MIB;
    bool per_cpu = jt_text_ends_with(field, "c"), per_node = jt_text_ends_with(field, "n");
    char *amount = jt_format("%.*s", (int)strlen(field) - (per_cpu || per_node), field);
    int64_t bytes = jt_parse_size(amount, JT_MIB);
    free(amount);
    if (bytes >= per_cpu_flag) {
        bytes -= per_cpu_flag;
        per_cpu = true;
    }
    if (bytes <= 0 || bytes >= per_cpu_flag / 2)
        return JT_UNKNOWN;
    bytes = jt_scale(bytes, per_cpu ? s->cpus : per_node ? s->nodes : 1, 1);
    return bytes > 0 && bytes < per_cpu_flag * 16 ? bytes : JT_UNKNOWN;
}

/* Without JobIDRaw, the raw id is known for a plain job and for the first part of a heterogeneous one. */
static void read_ids(struct jt_sched_record *s, const char *const fields[])
{
    jt_slurm_job_id(s, or_empty(fields[fields[JT_SACCT_JOB_ID] ? JT_SACCT_JOB_ID : JT_SACCT_RAW_ID]));
    if (fields[JT_SACCT_RAW_ID])
        s->raw_id = text_or_unknown(fields[JT_SACCT_RAW_ID]);
    else
        s->raw_id = jt_strdup(s->job_id && jt_text_ends_with(s->job_id, "+0") ? s->parent_id : s->job_id);
}

static void read_texts(struct jt_sched_record *s, const char *const fields[])
{
    s->source = jt_strdup(JT_SOURCE_SACCT);
    s->cluster = text_or_unknown(fields[JT_SACCT_CLUSTER]);
    read_ids(s, fields);
    s->name = text_or_unknown(fields[JT_SACCT_NAME]);
    s->user = text_or_unknown(fields[*or_empty(fields[JT_SACCT_USER]) ? JT_SACCT_USER : JT_SACCT_UID]);
    s->account = text_or_unknown(fields[JT_SACCT_ACCOUNT]);
    s->partition = text_or_unknown(fields[JT_SACCT_PARTITION]);
    s->qos = text_or_unknown(fields[JT_SACCT_QOS]);
    s->reservation = text_or_unknown(fields[JT_SACCT_RESERVATION]);
    s->constraints = text_or_unknown(fields[JT_SACCT_CONSTRAINTS]);
    s->hosts = text_or_unknown(fields[JT_SACCT_NODE_LIST]);
    s->state = jt_slurm_state(or_empty(fields[JT_SACCT_STATE]));
}

int jt_sacct_row_convert(struct jt_sched_record *s, const char *const fields[JT_SACCT_ANY_COUNT], GTimeZone *zone,
                         struct jt_error *err)
{
    /* Before 22.05 a job that never ran still has a start, and CPUs. Only its node list tells. */
    if (jt_sacct_is_unset(fields[JT_SACCT_START]) || jt_text_equal(fields[JT_SACCT_NODE_LIST], "None assigned") ||
        jt_text_equal(fields[JT_SACCT_STATE], "PENDING") || strchr(or_empty(fields[JT_SACCT_JOB_ID]), '['))
        return 0;
    read_texts(s, fields);
    s->time_limit_ms = jt_or(jt_scale(jt_parse_count(or_empty(fields[JT_SACCT_TIME_LIMIT])), JT_MINUTE, 1),
                             jt_sacct_duration(fields[JT_SACCT_TIME_LIMIT_CLOCK])); /* or UNLIMITED ... */
    if (read_times(s, fields, zone, err) < 0 || read_number(fields, JT_SACCT_NODES, 1, &s->nodes, err) < 0 ||
        read_number(fields, JT_SACCT_CPUS, 1, &s->cpus, err) < 0 ||
        jt_slurm_tres(s, or_empty(fields[JT_SACCT_TRES]), err) < 0)
        return -1;
    if (!jt_known(s->memory_bytes) && fields[JT_SACCT_REQUESTED_MEMORY])
        s->memory_bytes = requested_memory(s, fields[JT_SACCT_REQUESTED_MEMORY]);
    jt_slurm_exit(s, or_empty(fields[JT_SACCT_EXIT_CODE]));
    return 1;
}

int jt_sacct_row_read(struct jt_sched_record *s, const char *const fields[JT_SACCT_ANY_COUNT], struct jt_error *err)
{
    GTimeZone *utc = g_time_zone_new_utc();
    int runs = jt_sacct_row_convert(s, fields, utc, err);
    g_time_zone_unref(utc);
    return runs > 0 && jt_sched_record_check(s, err) < 0 ? -1 : runs;
}

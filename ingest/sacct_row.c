#include "ingest/sacct_row.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "common/memory.h"
#include "common/number.h"
#include "common/text.h"
#include "common/units.h"
#include "ingest/slurm_values.h"

const char *const jt_sacct_field_names[JT_SACCT_FIELD_COUNT] = {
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
};

static char *text_or_unknown(const char *field)
{
    return *field ? jt_text_utf8(field) : NULL;
}

static bool is_unset(const char *field)
{
    return !*field || strcmp(field, "Unknown") == 0 || strcmp(field, "None") == 0;
}

static int read_number(const char *const fields[], enum jt_sacct_field field, int64_t unit, int64_t *value,
                       struct jt_error *err)
{
    *value = jt_scale(jt_parse_count(fields[field]), unit, 1);
    if (jt_known(*value) || is_unset(fields[field]))
        return 0;
    return jt_fail(err, EINVAL, "%s is \"%.40s\", not a whole number", jt_sacct_field_names[field], fields[field]);
}

static void read_texts(struct jt_statement *s, const char *const fields[])
{
    s->source = jt_strdup(JT_SOURCE_SACCT);
    s->cluster = text_or_unknown(fields[JT_SACCT_CLUSTER]);
    s->raw_id = text_or_unknown(fields[JT_SACCT_RAW_ID]);
    jt_slurm_job_id(s, fields[JT_SACCT_JOB_ID]);
    s->name = text_or_unknown(fields[JT_SACCT_NAME]);
    s->user = text_or_unknown(fields[*fields[JT_SACCT_USER] ? JT_SACCT_USER : JT_SACCT_UID]);
    s->account = text_or_unknown(fields[JT_SACCT_ACCOUNT]);
    s->partition = text_or_unknown(fields[JT_SACCT_PARTITION]);
    s->qos = text_or_unknown(fields[JT_SACCT_QOS]);
    s->reservation = text_or_unknown(fields[JT_SACCT_RESERVATION]);
    s->constraints = text_or_unknown(fields[JT_SACCT_CONSTRAINTS]);
    s->hosts = text_or_unknown(fields[JT_SACCT_NODE_LIST]);
    s->state = jt_slurm_state(fields[JT_SACCT_STATE]);
}

int jt_sacct_row_read(struct jt_statement *s, const char *const fields[JT_SACCT_FIELD_COUNT], struct jt_error *err)
{
    /* Before 22.05 a job that never ran still has a start, and CPUs. Only its node list tells. */
    if (is_unset(fields[JT_SACCT_START]) || strcmp(fields[JT_SACCT_NODE_LIST], "None assigned") == 0 ||
        strcmp(fields[JT_SACCT_STATE], "PENDING") == 0)
        return 0;
    read_texts(s, fields);
    s->time_limit_ms = jt_scale(jt_parse_count(fields[JT_SACCT_TIME_LIMIT]), JT_MINUTE, 1); /* or UNLIMITED ... */
    if (read_number(fields, JT_SACCT_SUBMIT, JT_SECOND, &s->submitted_at, err) < 0 ||
        read_number(fields, JT_SACCT_START, JT_SECOND, &s->started_at, err) < 0 ||
        read_number(fields, JT_SACCT_END, JT_SECOND, &s->ended_at, err) < 0 ||
        read_number(fields, JT_SACCT_ELAPSED, JT_SECOND, &s->elapsed_ms, err) < 0 ||
        read_number(fields, JT_SACCT_NODES, 1, &s->nodes, err) < 0 ||
        read_number(fields, JT_SACCT_CPUS, 1, &s->cpus, err) < 0 ||
        jt_slurm_tres(s, fields[JT_SACCT_TRES], err) < 0)
        return -1;
    jt_slurm_exit(s, fields[JT_SACCT_EXIT_CODE]);
    return jt_statement_check(s, err) < 0 ? -1 : 1;
}

#include "ingest/sacct_row.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "common/memory.h"
#include "common/number.h"
#include "common/text.h"
#include "common/units.h"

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

/* "CANCELLED by 1234" is "cancelled". */
static char *read_state(const char *field)
{
    char *state = jt_format("%.*s", (int)strspn(field, "ABCDEFGHIJKLMNOPQRSTUVWXYZ_"), field);
    for (char *c = state; *c; c++)
        *c = (char)tolower((unsigned char)*c);
    if (*state)
        return state;
    free(state);
    return NULL;
}

static void read_exit(struct jt_statement *s, const char *field)
{
    struct jt_strings parts = { 0 };
    jt_strings_split(&parts, field, ":");
    if (parts.count == 2 && jt_known(s->ended_at)) {
        s->exit_code = jt_parse_count(parts.items[0]);
        s->exit_signal = jt_parse_count(parts.items[1]) > 0 ? jt_parse_count(parts.items[1]) : JT_UNKNOWN;
    }
    jt_strings_free(&parts);
}

/* Entries for a type of GPU repeat the total, so they count only where there is none. */
static int read_tres(struct jt_statement *s, const char *field, struct jt_error *err)
{
    struct jt_strings entries = { 0 }, types = { 0 };
    int64_t typed = 0;
    int result = 0;
    jt_strings_split(&entries, field, ",");
    for (size_t i = 0; result == 0 && i < entries.count; i++) {
        const char *entry = entries.items[i], *value, *type = jt_text_after(entry, "gres/gpu:");
        int64_t number = 0;
        if ((value = jt_text_after(entry, "mem="))) {
            number = s->memory_bytes = jt_parse_size(value, JT_MIB);
        } else if ((value = jt_text_after(entry, "gres/gpu="))) {
            number = s->gpus = jt_parse_count(value);
        } else if (type && (value = strchr(type, '='))) {
            typed = jt_add(typed, number = jt_parse_count(value + 1));
            if (number > 0)
                jt_strings_push(&types, jt_format("%.*s", (int)(value - type), type));
        }
        if (!jt_known(number))
            result = jt_fail(err, EINVAL, "AllocTRES has \"%.60s\", whose amount cannot be read", entry);
    }
    if (entries.count)
        s->gpus = jt_or(s->gpus, typed);
    char *joined = jt_strings_join(&types, ",");
    s->gpu_types = text_or_unknown(joined);
    free(joined);
    jt_strings_free(&types);
    jt_strings_free(&entries);
    return result;
}

static void read_texts(struct jt_statement *s, const char *const fields[])
{
    const char *job_id = fields[JT_SACCT_JOB_ID];
    size_t parent_length = strcspn(job_id, "_+");
    s->source = jt_strdup("sacct");
    s->cluster = text_or_unknown(fields[JT_SACCT_CLUSTER]);
    s->raw_id = text_or_unknown(fields[JT_SACCT_RAW_ID]);
    s->job_id = text_or_unknown(job_id);
    s->parent_id = job_id[parent_length] ? jt_format("%.*s", (int)parent_length, job_id) : NULL;
    s->name = text_or_unknown(fields[JT_SACCT_NAME]);
    s->user = text_or_unknown(fields[*fields[JT_SACCT_USER] ? JT_SACCT_USER : JT_SACCT_UID]);
    s->account = text_or_unknown(fields[JT_SACCT_ACCOUNT]);
    s->partition = text_or_unknown(fields[JT_SACCT_PARTITION]);
    s->qos = text_or_unknown(fields[JT_SACCT_QOS]);
    s->reservation = text_or_unknown(fields[JT_SACCT_RESERVATION]);
    s->constraints = text_or_unknown(fields[JT_SACCT_CONSTRAINTS]);
    s->hosts = text_or_unknown(fields[JT_SACCT_NODE_LIST]);
    s->state = read_state(fields[JT_SACCT_STATE]);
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
        read_number(fields, JT_SACCT_CPUS, 1, &s->cpus, err) < 0 || read_tres(s, fields[JT_SACCT_TRES], err) < 0)
        return -1;
    read_exit(s, fields[JT_SACCT_EXIT_CODE]);
    return jt_statement_check(s, err) < 0 ? -1 : 1;
}

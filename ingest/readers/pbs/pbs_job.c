#include "ingest/readers/pbs/pbs_job.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "ingest/readers/pbs/pbs_values.h"
#include "lib/base/memory.h"
#include "lib/base/number.h"
#include "lib/base/text.h"
#include "lib/base/units.h"

const struct jt_pbs_key jt_pbs_keys[JT_PBS_FIELD_COUNT] = {
    [JT_PBS_USER] = { "user", "euser" },
    [JT_PBS_ACCOUNT] = { "account", "Account_Name" },
    [JT_PBS_PROJECT] = { "project", "project" },
    [JT_PBS_NAME] = { "jobname", "Job_Name" },
    [JT_PBS_QUEUE] = { "queue", "queue" },
    [JT_PBS_RESERVATION] = { "resvname", "reserve_ID" },
    [JT_PBS_SUBMIT] = { "ctime", "ctime" },
    [JT_PBS_START] = { "start", "stime" },
    [JT_PBS_END] = { "end", "obittime" },
    [JT_PBS_EXIT_STATUS] = { "Exit_status", "Exit_status" },
    [JT_PBS_RUN_COUNT] = { "run_count", "run_count" },
    [JT_PBS_HOSTS] = { "exec_host", "exec_host" },
    [JT_PBS_VNODES] = { "exec_vnode", "exec_vnode" },
    [JT_PBS_ASKED_NODES] = { "Resource_List.nodes", "Resource_List.nodes" },
    [JT_PBS_ASKED_CPUS] = { "Resource_List.ncpus", "Resource_List.ncpus" },
    [JT_PBS_ASKED_GPUS] = { "Resource_List.ngpus", "Resource_List.ngpus" },
    [JT_PBS_ASKED_MEMORY] = { "Resource_List.mem", "Resource_List.mem" },
    [JT_PBS_TIME_LIMIT] = { "Resource_List.walltime", "Resource_List.walltime" },
    [JT_PBS_USED_CPU] = { "resources_used.cput", "resources_used.cput" },
    [JT_PBS_USED_MEMORY] = { "resources_used.mem", "resources_used.mem" },
    [JT_PBS_WALLTIME] = { "resources_used.walltime", "resources_used.walltime" },
};

/* The name of a Slurm job can hold any lines, but only after a header or its own row's first fields. */
bool jt_pbs_head_opens_with(const char *head, bool (*test)(const char *line))
{
    enum { PREAMBLE_MAX = 20, TABLE_BARS = 3 };
    for (int lines = 0; *(head += strspn(head, "\n")) && lines < PREAMBLE_MAX; lines++) {
        if (test(head))
            return true;
        for (int bars = 0; *head && *head != '\n'; head++)
            if ((bars += *head == '|') >= TABLE_BARS || strncasecmp(head, "JobID", strlen("JobID")) == 0)
                return false;
    }
    return false;
}

bool jt_pbs_is_array(const char *id)
{
    return jt_text_after(id + strspn(id, "0123456789"), "[]") != NULL;
}

static char *text_or_unknown(const char *field)
{
    return field && *field ? jt_text_utf8(field) : NULL;
}

/* The raw id leaves out the server, which some records name and others do not. */
static void read_ids(struct jt_sched_record *s, const char *id)
{
    int digits = (int)strspn(id, "0123456789");
    s->job_id = jt_format("%.*s", (int)strcspn(id, "@"), id);
    s->raw_id = jt_format("%.*s", (int)strcspn(id, ".@"), id);
    if (id[digits] == '[')
        s->parent_id = jt_format("%.*s[]", digits, id);
}

static void read_texts(struct jt_sched_record *s, const char *const fields[])
{
    const char *project = fields[JT_PBS_PROJECT];
    bool has_project = project && *project && strcmp(project, "_pbs_project_default") != 0;
    s->name = text_or_unknown(fields[JT_PBS_NAME]);
    s->user = text_or_unknown(fields[JT_PBS_USER]);
    s->account = text_or_unknown(has_project ? project : fields[JT_PBS_ACCOUNT]);
    s->partition = text_or_unknown(fields[JT_PBS_QUEUE]);
    s->reservation = text_or_unknown(fields[JT_PBS_RESERVATION]);
}

static int malformed(const char *const fields[], enum jt_pbs_field field, struct jt_error *err)
{
    char *start = jt_format("%.60s", fields[field]), *shown = jt_text_utf8(start);
    jt_fail(err, EINVAL, "%s is malformed: \"%s\"", jt_pbs_keys[field].log, shown);
    free(shown);
    free(start);
    return -1;
}

static int read_count(const char *const fields[], enum jt_pbs_field field, int64_t *count, struct jt_error *err)
{
    *count = fields[field] ? jt_parse_count(fields[field]) : JT_UNKNOWN;
    return fields[field] && !jt_known(*count) ? malformed(fields, field, err) : 0;
}

/* What the job was given counts before what it asked for. */
static int read_allocation(struct jt_sched_record *s, const char *const fields[], struct jt_error *err)
{
    struct jt_pbs_holding vnodes, hosts, nodes;
    int64_t cpus, gpus;
    if (!jt_pbs_vnodes(fields[JT_PBS_VNODES], &vnodes))
        return malformed(fields, JT_PBS_VNODES, err);
    if (!jt_pbs_hosts(fields[JT_PBS_HOSTS], &hosts))
        return malformed(fields, JT_PBS_HOSTS, err);
    if (!jt_pbs_node_request(fields[JT_PBS_ASKED_NODES], &nodes))
        return malformed(fields, JT_PBS_ASKED_NODES, err);
    if (read_count(fields, JT_PBS_ASKED_CPUS, &cpus, err) < 0 ||
        read_count(fields, JT_PBS_ASKED_GPUS, &gpus, err) < 0)
        return -1;
    s->cpus = jt_or(vnodes.cpus, jt_or(hosts.cpus, jt_or(cpus, nodes.cpus)));
    s->gpus = jt_or(fields[JT_PBS_VNODES] ? vnodes.gpus : jt_or(gpus, nodes.gpus), 0);
    s->memory_bytes = jt_or(vnodes.memory_bytes, jt_pbs_size(fields[JT_PBS_ASKED_MEMORY]));

    struct jt_strings names = { 0 };
    jt_pbs_host_names(fields[fields[JT_PBS_HOSTS] ? JT_PBS_HOSTS : JT_PBS_VNODES], &names);
    s->hosts = names.count ? jt_strings_join(&names, ",") : NULL;
    s->nodes = names.count ? (int64_t)names.count : nodes.nodes;
    jt_strings_free(&names);
    return 0;
}

/* Negative statuses are the scheduler's own. From -10 on, Torque and PBS give them different meanings. */
static const char *state_for_cause(int64_t cause, bool torque, bool out_of_time)
{
    if (cause >= 4 && cause <= 6) /* found dead when the node's daemon started */
        return "node_fail";
    if (torque && cause == 10) /* any limit until 2013, then that on memory */
        return out_of_time ? "timeout" : "out_of_memory";
    if (torque)
        return cause == 11 || cause == 12 ? "timeout" : "failed";
    if (cause == 14 || cause == 15) /* a sister node was lost */
        return "node_fail";
    if (cause == 26 || cause == 27)
        return "out_of_memory";
    return cause == 28 || cause == 29 ? "timeout" : "failed";
}

static void read_outcome(struct jt_sched_record *s, const char *const fields[])
{
    enum { SIGNALLED = 256, KILL = 9, TERM = 15 };
    const char *text = fields[JT_PBS_EXIT_STATUS], *state;
    if (!text)
        return;
    int64_t status = jt_parse_count(text + (*text == '-'));
    if (!jt_known(status))
        return;
    bool torque = !fields[JT_PBS_VNODES] && !fields[JT_PBS_PROJECT] && !fields[JT_PBS_RUN_COUNT];
    bool out_of_time =
        s->time_limit_ms > 0 && jt_or(jt_pbs_duration(fields[JT_PBS_WALLTIME]), s->elapsed_ms) >= s->time_limit_ms;
    if (*text == '-') {
        state = state_for_cause(status, torque, out_of_time);
    } else if (status > SIGNALLED) {
        s->exit_signal = status % SIGNALLED;
        bool stopped = s->exit_signal == KILL || s->exit_signal == TERM;
        state = !stopped ? "failed" : out_of_time ? "timeout" : "cancelled";
    } else {
        s->exit_code = status;
        state = status ? "failed" : "completed";
    }
    if (!s->state)
        s->state = jt_strdup(state);
}

int jt_pbs_job_read(struct jt_sched_record *s, const char *id, const char *const fields[JT_PBS_FIELD_COUNT],
                    struct jt_error *err)
{
    read_ids(s, id);
    read_texts(s, fields);
    s->time_limit_ms = jt_pbs_duration(fields[JT_PBS_TIME_LIMIT]);
    int64_t walltime_ms = jt_pbs_duration(fields[JT_PBS_WALLTIME]);
    if ((s->event || jt_known(s->ended_at)) && walltime_ms <= JT_RUN_LONGEST)
        s->walltime_ms = walltime_ms;
    if (!jt_known(s->ended_at)) {
        s->elapsed_ms = s->event ? 0 : jt_or(walltime_ms, 0);
        return read_allocation(s, fields, err);
    }
    if (s->ended_at < s->started_at)
        return jt_fail(err, EINVAL, "the run ends before it starts");
    int64_t peak = jt_pbs_size(fields[JT_PBS_USED_MEMORY]);
    s->elapsed_ms = s->ended_at - s->started_at;
    s->stated_cpu_us = jt_scale(jt_pbs_duration(fields[JT_PBS_USED_CPU]), 1000, 1);
    s->stated_memory_bytes = peak > 0 ? peak : JT_UNKNOWN; /* zero: it ended before the first poll */
    read_outcome(s, fields);
    return read_allocation(s, fields, err);
}

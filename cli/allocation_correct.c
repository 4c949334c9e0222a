/* jobtally allocation correct. */
#include <errno.h>
#include <stdio.h>
#include <unistd.h>

#include "accounting/write/correction.h"
#include "cli/allocation_flags.h"
#include "cli/command.h"
#include "ingest/derive/deriver.h"
#include "ingest/readers/slurm/sacct_row.h"
#include "lib/base/identity.h"
#include "lib/base/memory.h"
#include "lib/base/number.h"
#include "lib/base/units.h"
#include "lib/db/open.h"
#include "model/run/states.h"
#include "reports/documents/job_document.h"

static const struct jt_option which_options[] = {
    { "reason", "TEXT", "why (required)" },
    { "at", "TIME", "of several runs, the latest that had started by then" },
    { "cluster", "NAME", "where several have a job of this id" },
    { 0 },
};

static const struct jt_option change_options[] = {
    { "account", "NAME", "the account that pays" },
    { "user", "NAME", "whose run it is" },
    { "partition", "NAME", "the partition that it ran in" },
    { "qos", "NAME", "its QOS" },
    { "state", "STATE", "how it ended, such as node_fail" },
    { "cpus", "N", "the CPUs that it held, as the scheduler counts them" },
    { "gpus", "N", "the GPUs that it held" },
    { "elapsed", "LENGTH", "the time that it held them, such as 6h or 06:00:00" },
    { "end", "TIME", "when it ended; this sets the elapsed time too, unless that is given" },
    { 0 },
};

static int check_changes_given(const struct jt_invocation *call, struct jt_error *err)
{
    bool any = false;
    for (const struct jt_option *option = change_options; option->name; option++) {
        const char *value = jt_flag(call, option->name);
        if (value && !*value)
            return jt_fail(err, EINVAL, "--%s has no value", option->name);
        any |= value != NULL;
    }
    if (any)
        return 0;
    jt_fail(err, EINVAL, "say what is to change");
    return jt_hint(err, "For example: jobtally allocation correct 4711 --account optics --reason 'wrong project'");
}

static char *text_of(const struct jt_invocation *call, const char *name)
{
    return jt_flag(call, name) ? jt_text_utf8(jt_flag(call, name)) : NULL;
}

static int read_count(const struct jt_invocation *call, const char *name, int64_t *count, struct jt_error *err)
{
    const char *text = jt_flag(call, name);
    if (!text || jt_known(*count = jt_parse_count(text)))
        return 0;
    return jt_fail(err, EINVAL, "--%s %.40s is not a whole number", name, text);
}

static int read_changes(const struct jt_invocation *call, struct jt_sched_record *changes, struct jt_error *err)
{
    const char *state = jt_flag(call, "state"), *elapsed = jt_flag(call, "elapsed");
    if (jt_flag_check_reason(call, err) < 0 || check_changes_given(call, err) < 0 ||
        (state && !(state = jt_state_name(state, err))) || read_count(call, "cpus", &changes->cpus, err) < 0 ||
        read_count(call, "gpus", &changes->gpus, err) < 0)
        return -1;
    if (jt_text_equal(state, "running") || jt_text_equal(state, "suspended"))
        return jt_fail(err, EINVAL, "--state must say how the run ended, and %s does not", state);
    if (elapsed && !jt_known(changes->elapsed_ms = jt_or(jt_sacct_duration(elapsed), jt_parse_duration(elapsed)))) {
        jt_fail(err, EINVAL, "--elapsed %.40s is not a length of time", elapsed);
        return jt_hint(err, "Write it as 90s, 1.5h or 1-06:00:00.");
    }
    changes->state = jt_strdup(state);
    changes->account = text_of(call, "account");
    changes->user = text_of(call, "user");
    changes->partition = text_of(call, "partition");
    changes->qos = text_of(call, "qos");
    changes->reason = text_of(call, "reason");
    changes->author = jt_user_name(geteuid());
    return 0;
}

static int store(const struct jt_invocation *call, const struct jt_job_id *id, struct jt_sched_record *changes,
                 struct jt_error *err)
{
    struct jt_run_name name = { .id = id->text, .raw = id->raw, .cluster = jt_flag(call, "cluster") };
    struct jt_db *db = jt_db_open(&call->settings, JT_PRIVATE_EXISTING, err);
    int result = JT_EXIT_DONE;
    if (!db)
        return -1;
    if (jt_flag_moment(call, db, "at", &name.at, err) < 0 ||
        jt_flag_moment(call, db, "end", &changes->ended_at, err) < 0 ||
        jt_correction_store(db, &name, changes, err) < 0)
        result = jt_flag_failure(err);
    else if (jt_derive_all(db, &call->settings, NULL, err) < 0)
        result = jt_hint(err, "The correction is stored; jobtally-ingest will post what it changes.");
    else
        printf("Corrected the run of job %s that started at %s. The ledger has the difference.\n", changes->job_id,
               jt_time_format(changes->corrected_start).text);
    jt_db_close(db);
    return result;
}

static int correct_run(const struct jt_invocation *call, struct jt_error *err)
{
    struct jt_job_id id;
    struct jt_sched_record changes;
    jt_fields_init(jt_sched_record_fields, &changes);
    bool wrong = jt_job_id_parse(call->arguments.items[0], &id, err) < 0 || read_changes(call, &changes, err) < 0;
    int result = wrong ? jt_wrong_usage(err) : store(call, &id, &changes, err);
    jt_fields_free(jt_sched_record_fields, &changes);
    return result;
}

const struct jt_command jt_allocation_correct_command = {
    .name = "allocation correct",
    .syntax = {
        .command = "jobtally allocation correct",
        .arguments = "ID",
        .summary = "Correct the scheduler's record of a run.\nThe correction wins over every source, and stays on record.",
        .examples = "  jobtally allocation correct 4711 --account optics --reason 'wrong project'\n"
                    "  jobtally allocation correct 4712 --end 2027-03-01T14:30 --state node_fail --reason runaway\n",
        .options = { which_options, change_options },
        .settings = JT_DATABASE_SETTINGS,
        .least_arguments = 1,
        .most_arguments = 1,
    },
    .run = correct_run,
};

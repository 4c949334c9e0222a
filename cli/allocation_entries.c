/* jobtally allocation grant, revoke and refund. */
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "accounting/read/books.h"
#include "accounting/write/grants.h"
#include "accounting/write/refund.h"
#include "cli/allocation_flags.h"
#include "cli/command.h"
#include "lib/base/identity.h"
#include "lib/base/number.h"
#include "lib/base/units.h"
#include "lib/db/open.h"
#include "reports/documents/job_document.h"

static const struct jt_option grant_options[] = {
    { "hours", "N", "this many charged hours" },
    { "gpu-hours", "N", "this many GPU-hours" },
    { "reason", "TEXT", "what it is for, such as a proposal's number" },
    { 0 },
};

static const struct jt_option revoke_options[] = {
    { "reason", "TEXT", "why (required)" },
    { 0 },
};

static const struct jt_option refund_options[] = {
    { "reason", "TEXT", "why (required)" },
    { "hours", "N", "this many charged hours (default: all that is left)" },
    { "undo", NULL, "take all of the run's refunds back" },
    { "at", "TIME", "of several runs, the latest that had started by then" },
    { "cluster", "NAME", "where several have a job of this id" },
    { "user", "NAME", "where several have a self run of this id" },
    { 0 },
};

static int store_grant(struct jt_db *db, const struct jt_invocation *call, struct jt_new_grant grant,
                       struct jt_error *err)
{
    struct jt_filter period;
    if (jt_flag_period(call, db, &period, err) < 0)
        return jt_flag_failure(err);
    char *author = jt_user_name(geteuid());
    grant.from = period.from;
    grant.to = period.to;
    grant.author = author;
    int64_t number = jt_grant_add(db, &grant, err);
    free(author);
    if (number < 0)
        return -1;
    printf("Stored as grant %" PRId64 ", from %s and before %s.\n", number, period.from, period.to);
    return JT_EXIT_DONE;
}

static int make_grant(const struct jt_invocation *call, struct jt_error *err)
{
    bool gpu = jt_flag(call, "gpu-hours");
    struct jt_new_grant grant = { .account = call->arguments.items[0],
                                  .unit = jt_grant_units[gpu ? JT_GPU_HOURS : JT_CHARGED_HOURS],
                                  .reason = jt_flag(call, "reason") };
    if (jt_flag_hours(call, gpu ? "gpu-hours" : "hours", &grant.amount_us, err) < 0)
        return jt_wrong_usage(err);
    if (!*grant.account || grant.amount_us <= 0 || (gpu && jt_flag(call, "hours")) ||
        !(jt_flag(call, "period") || (jt_flag(call, "from") && jt_flag(call, "to")))) {
        jt_fail(err, EINVAL,
                "a grant needs an account, either --hours or --gpu-hours above 0, and --period or both --from and "
                "--to");
        jt_hint(err, "For example: jobtally allocation grant physics --hours 50000 --period 2027");
        return jt_wrong_usage(err);
    }
    struct jt_db *db = jt_db_open(&call->settings, JT_PRIVATE_CREATE, err);
    int result = db ? store_grant(db, call, grant, err) : -1;
    jt_db_close(db);
    return result;
}

static int revoke_grant(const struct jt_invocation *call, struct jt_error *err)
{
    const char *number = call->arguments.items[0];
    if (!jt_known(jt_parse_count(number))) {
        jt_fail(err, EINVAL, "\"%.40s\" is not a grant's number", number);
        jt_hint(err, "See: jobtally allocation grants");
        return jt_wrong_usage(err);
    }
    if (jt_flag_check_reason(call, err) < 0)
        return jt_wrong_usage(err);
    char *author = jt_user_name(geteuid());
    struct jt_db *db = jt_db_open(&call->settings, JT_PRIVATE_EXISTING, err);
    int result = db ? jt_grant_revoke(db, number, jt_flag(call, "reason"), author, err) : -1;
    jt_db_close(db);
    free(author);
    return result;
}

static int post_refund(struct jt_db *db, const struct jt_invocation *call, struct jt_refund refund,
                       struct jt_error *err)
{
    if (jt_flag_moment(call, db, "at", &refund.run.at, err) < 0)
        return jt_flag_failure(err);
    char *author = jt_user_name(geteuid());
    refund.author = author;
    int64_t amount = jt_refund_post(db, &refund, err);
    free(author);
    if (amount < 0)
        return jt_flag_failure(err);
    printf("%s %s charged hours of job %s.\n", refund.undo ? "Took back the refund of" : "Refunded",
           jt_format_number(jt_sum_hours(amount)).text, refund.run.id);
    return JT_EXIT_DONE;
}

static int refund_run(const struct jt_invocation *call, struct jt_error *err)
{
    struct jt_job_id id;
    struct jt_refund refund = { .run = { .cluster = jt_flag(call, "cluster"), .user = jt_flag(call, "user") },
                                .undo = jt_flag(call, "undo"),
                                .reason = jt_flag(call, "reason") };
    if (jt_job_id_parse(call->arguments.items[0], &id, err) < 0 || jt_flag_check_reason(call, err) < 0 ||
        jt_flag_hours(call, "hours", &refund.amount_us, err) < 0)
        return jt_wrong_usage(err);
    if (refund.amount_us == 0 || (refund.undo && jt_known(refund.amount_us))) {
        jt_fail(err, EINVAL, "--hours must be above 0, and does not go with --undo");
        return jt_wrong_usage(err);
    }
    refund.run.id = id.text;
    refund.run.raw = id.raw;
    struct jt_db *db = jt_db_open(&call->settings, JT_PRIVATE_EXISTING, err);
    int result = db ? post_refund(db, call, refund, err) : -1;
    jt_db_close(db);
    return result;
}

const struct jt_command jt_allocation_grant_command = {
    .name = "allocation grant",
    .syntax = {
        .command = "jobtally allocation grant",
        .arguments = "ACCOUNT",
        .summary = "Grant charged hours or GPU-hours to an account for a period.",
        .examples = "  jobtally allocation grant physics --hours 50000 --period 2027\n",
        .options = { grant_options, jt_period_options },
        .settings = JT_DATABASE_SETTINGS,
        .least_arguments = 1,
        .most_arguments = 1,
    },
    .run = make_grant,
};

const struct jt_command jt_allocation_revoke_command = {
    .name = "allocation revoke",
    .syntax = {
        .command = "jobtally allocation revoke",
        .arguments = "GRANT",
        .summary = "Take back a mistaken grant.\nIt stays on record.",
        .examples = "  jobtally allocation revoke 7 --reason 'wrong account'\n",
        .options = { revoke_options },
        .settings = JT_DATABASE_SETTINGS,
        .least_arguments = 1,
        .most_arguments = 1,
    },
    .run = revoke_grant,
};

const struct jt_command jt_allocation_refund_command = {
    .name = "allocation refund",
    .syntax = {
        .command = "jobtally allocation refund",
        .arguments = "ID",
        .summary = "Give back some or all of a run's charge.",
        .examples = "  jobtally allocation refund 4711 --reason 'node failure'\n",
        .options = { refund_options },
        .settings = JT_DATABASE_SETTINGS,
        .least_arguments = 1,
        .most_arguments = 1,
    },
    .run = refund_run,
};

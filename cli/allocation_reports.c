/* jobtally allocation grants, accounts, balance, statement and check. */
#include "cli/allocation_flags.h"
#include "cli/command.h"
#include "cli/output.h"
#include "common/db/open.h"
#include "common/number.h"
#include "reports/allocations.h"

static const struct jt_option statement_options[] = {
    { "as-of", "TIME", "leave out what was posted later" },
    { 0 },
};

static const struct jt_option check_options[] = {
    { "user", "NAME", "who must be a member of the account" },
    { "hours", "N", "the charged hours that the job may cost" },
    { "gpu-hours", "N", "the GPU-hours that it may take" },
    { 0 },
};

static int show(const struct jt_invocation *call, json_t *(*ask)(struct jt_db *, const char *, struct jt_error *),
                char *(*render)(const json_t *), struct jt_error *err)
{
    struct jt_output output;
    if (jt_output_choose(&output, call, "output", err) < 0)
        return jt_wrong_usage(err);
    const char *account = call->arguments.count ? call->arguments.items[0] : NULL;
    struct jt_db *db = jt_db_open(&call->settings, JT_PRIVATE_EXISTING, err);
    int result = db ? jt_output_write(&output, ask(db, account, err), render, err) : -1;
    jt_db_close(db);
    return result;
}

static int grants(const struct jt_invocation *call, struct jt_error *err)
{
    return show(call, jt_allocation_grants, jt_grants_text, err);
}

static int accounts(const struct jt_invocation *call, struct jt_error *err)
{
    return show(call, jt_allocation_accounts, jt_accounts_text, err);
}

static int balance(const struct jt_invocation *call, struct jt_error *err)
{
    return show(call, jt_allocation_balances, jt_balances_text, err);
}

static int statement(const struct jt_invocation *call, struct jt_error *err)
{
    struct jt_output output;
    if (jt_output_choose(&output, call, "output", err) < 0)
        return jt_wrong_usage(err);
    struct jt_db *db = jt_db_open(&call->settings, JT_PRIVATE_EXISTING, err);
    if (!db)
        return -1;
    struct jt_filter period;
    int64_t as_of;
    int result;
    if (jt_flag_period(call, db, &period, err) < 0 || jt_flag_moment(call, db, "as-of", &as_of, err) < 0)
        result = jt_flag_failure(err);
    else
        result =
            jt_output_write(&output, jt_allocation_statement(db, call->arguments.items[0], &period, as_of, err),
                            jt_allocation_statement_text, err);
    jt_db_close(db);
    return result;
}

static int check(const struct jt_invocation *call, struct jt_error *err)
{
    struct jt_output output;
    int64_t charged_us, gpu_us;
    if (jt_output_choose(&output, call, "output", err) < 0 || jt_flag_hours(call, "hours", &charged_us, err) < 0 ||
        jt_flag_hours(call, "gpu-hours", &gpu_us, err) < 0)
        return jt_wrong_usage(err);
    struct jt_db *db = jt_db_open(&call->settings, JT_PRIVATE_EXISTING, err);
    json_t *verdict = db ? jt_allocation_check(db, call->arguments.items[0], jt_flag(call, "user"),
                                               jt_or(charged_us, 0), jt_or(gpu_us, 0), err)
                         : NULL;
    jt_db_close(db);
    int status = json_is_true(json_object_get(verdict, "allowed")) ? JT_EXIT_DONE : JT_EXIT_SAID_NO;
    return jt_output_write(&output, verdict, jt_allocation_check_text, err) < 0 ? -1 : status;
}

const struct jt_command jt_allocation_grants_command = {
    .name = "allocation grants",
    .syntax = {
        .command = "jobtally allocation grants",
        .arguments = "[ACCOUNT]",
        .summary = "List the grants, revoked ones too.",
        .examples = "  jobtally allocation grants physics\n",
        .options = { jt_output_options },
        .settings = JT_DATABASE_SETTINGS,
        .most_arguments = 1,
    },
    .run = grants,
};

const struct jt_command jt_allocation_accounts_command = {
    .name = "allocation accounts",
    .syntax = {
        .command = "jobtally allocation accounts",
        .arguments = "[ACCOUNT]",
        .summary = "List accounts with their parents, members and coordinators.",
        .examples = "  jobtally allocation accounts science\n",
        .options = { jt_output_options },
        .settings = JT_DATABASE_SETTINGS,
        .most_arguments = 1,
    },
    .run = accounts,
};

const struct jt_command jt_allocation_balance_command = {
    .name = "allocation balance",
    .syntax = {
        .command = "jobtally allocation balance",
        .arguments = "[ACCOUNT]",
        .summary = "Show what is left, and when it runs out.",
        .examples = "  jobtally allocation balance physics\n",
        .options = { jt_output_options },
        .settings = JT_DATABASE_SETTINGS,
        .most_arguments = 1,
    },
    .run = balance,
};

const struct jt_command jt_allocation_statement_command = {
    .name = "allocation statement",
    .syntax = {
        .command = "jobtally allocation statement",
        .arguments = "ACCOUNT",
        .summary = "Show an account's charges, refunds and grants over a period.",
        .examples = "  jobtally allocation statement physics --period 2026-Q1 --as-of 2026-04-05\n",
        .options = { jt_allocation_period_options, statement_options, jt_output_options },
        .settings = JT_DATABASE_SETTINGS,
        .least_arguments = 1,
        .most_arguments = 1,
    },
    .run = statement,
};

const struct jt_command jt_allocation_check_command = {
    .name = "allocation check",
    .syntax = {
        .command = "jobtally allocation check",
        .arguments = "ACCOUNT",
        .summary = "Say whether an account can pay for a job.\nThe exit status is 0 for yes and 3 for no.",
        .examples = "  jobtally allocation check physics --user alice --hours 576\n",
        .options = { check_options, jt_output_options },
        .settings = JT_DATABASE_SETTINGS,
        .least_arguments = 1,
        .most_arguments = 1,
    },
    .run = check,
};

/* jobtally allocation grants, accounts, balance, statement and check. */
#include "cli/allocation_flags.h"
#include "cli/answers.h"
#include "cli/command.h"
#include "cli/output.h"

static int show(const struct jt_query *query, const struct jt_invocation *call, struct jt_error *err)
{
    struct jt_output output;
    if (jt_output_choose(&output, call, "output", err) < 0)
        return jt_wrong_usage(err);
    json_t *parameters =
        jt_parameters_of(query, call, "account", call->arguments.count ? call->arguments.items[0] : NULL);
    struct jt_answers answers;
    json_t *document =
        jt_answers_open(&answers, call, err) < 0 ? NULL : jt_answers_ask(&answers, query, parameters, err);
    int status = json_is_false(json_object_get(document, "allowed")) ? JT_EXIT_SAID_NO : JT_EXIT_DONE;
    if (answers.wrong_usage)
        status = jt_wrong_usage(err);
    else if (jt_output_write(&output, document, query->render, err) < 0)
        status = -1;
    jt_answers_close(&answers);
    json_decref(parameters);
    return status;
}

static int grants(const struct jt_invocation *call, struct jt_error *err)
{
    return show(&jt_grants_query, call, err);
}

static int accounts(const struct jt_invocation *call, struct jt_error *err)
{
    return show(&jt_accounts_query, call, err);
}

static int balance(const struct jt_invocation *call, struct jt_error *err)
{
    return show(&jt_balances_query, call, err);
}

static int statement(const struct jt_invocation *call, struct jt_error *err)
{
    return show(&jt_allocation_statement_query, call, err);
}

static int check(const struct jt_invocation *call, struct jt_error *err)
{
    int64_t amount_us; /* a mistake shows even where nothing can be reached */
    if (jt_flag_hours(call, "hours", &amount_us, err) < 0 || jt_flag_hours(call, "gpu-hours", &amount_us, err) < 0)
        return jt_wrong_usage(err);
    return show(&jt_allocation_check_query, call, err);
}

const struct jt_command jt_allocation_grants_command = {
    .name = "allocation grants",
    .syntax = {
        .command = "jobtally allocation grants",
        .arguments = "[ACCOUNT]",
        .summary = "List the grants, revoked ones too.",
        .examples = "  jobtally allocation grants physics\n",
        .options = { jt_output_options },
        .settings = JT_ANSWER_SETTINGS,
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
        .settings = JT_ANSWER_SETTINGS,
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
        .settings = JT_ANSWER_SETTINGS,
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
        .options = { jt_allocation_period_options, jt_allocation_statement_options, jt_output_options },
        .settings = JT_ANSWER_SETTINGS,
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
        .options = { jt_allocation_check_options, jt_output_options },
        .settings = JT_ANSWER_SETTINGS,
        .least_arguments = 1,
        .most_arguments = 1,
    },
    .run = check,
};

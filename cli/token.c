/* jobtally token create, list and revoke. */
#include <errno.h>
#include <stdio.h>

#include "cli/command.h"
#include "cli/output.h"
#include "common/db/open.h"
#include "reports/text.h"
#include "reports/tokens.h"

static const struct jt_option create_options[] = {
    { "name", "NAME", "what to call it, for listing and revoking" },
    { "admin", NULL, "it sees every job" },
    { "user", "USER", "it sees this user's jobs" },
    { "account", "ACCOUNT", "it sees this account's jobs" },
    { 0 },
};

static int create(const struct jt_invocation *call, struct jt_error *err)
{
    struct jt_viewer viewer = { .user = (char *)jt_flag(call, "user"),
                                .accounts = (char *)jt_flag(call, "account") };
    const char *name = jt_flag(call, "name");
    if (!name || !!viewer.user + !!viewer.account + !!jt_flag(call, "admin") != 1) {
        jt_fail(err, EINVAL, "a token needs --name, and exactly one of --admin, --user and --account");
        jt_hint(err, "For example: jobtally token create --name portal --admin");
        return jt_wrong_usage(err);
    }
    struct jt_db *db = jt_db_open(&call->settings, JT_PRIVATE_CREATE, err);
    char *token = db ? jt_token_create(db, name, &viewer, err) : NULL;
    jt_db_close(db);
    if (!token)
        return -1;
    puts(token);
    free(token);
    return JT_EXIT_DONE;
}

static int list(const struct jt_invocation *call, struct jt_error *err)
{
    struct jt_output output;
    if (jt_output_choose(&output, call, "output", err) < 0)
        return jt_wrong_usage(err);
    struct jt_db *db = jt_db_open(&call->settings, JT_PRIVATE_EXISTING, err);
    int result = db ? jt_output_write(&output, jt_token_list(db, err), jt_tokens_text, err) : -1;
    jt_db_close(db);
    return result;
}

static int revoke_named(const struct jt_invocation *call, struct jt_error *err)
{
    struct jt_db *db = jt_db_open(&call->settings, JT_PRIVATE_EXISTING, err);
    int result = db ? jt_token_revoke(db, call->arguments.items[0], err) : -1;
    jt_db_close(db);
    return result;
}

const struct jt_command jt_token_create_command = {
    .name = "token create",
    .syntax = {
        .command = "jobtally token create",
        .summary = "Make a bearer token for jobtally serve, and print it.\nIt cannot be shown again.",
        .examples = "  jobtally token create --name portal --admin\n  jobtally token create --name alice-laptop --user alice\n",
        .options = { create_options },
        .settings = JT_DATABASE_SETTINGS,
    },
    .run = create,
};

const struct jt_command jt_token_list_command = {
    .name = "token list",
    .syntax = {
        .command = "jobtally token list",
        .summary = "List the valid tokens.",
        .examples = "  jobtally token list\n",
        .options = { jt_output_options },
        .settings = JT_DATABASE_SETTINGS,
    },
    .run = list,
};

const struct jt_command jt_token_revoke_command = {
    .name = "token revoke",
    .syntax = {
        .command = "jobtally token revoke",
        .arguments = "NAME",
        .summary = "End a token at once.",
        .examples = "  jobtally token revoke portal\n",
        .settings = JT_DATABASE_SETTINGS,
        .least_arguments = 1,
        .most_arguments = 1,
    },
    .run = revoke_named,
};

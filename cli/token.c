/* jobtally token create, list and revoke. */
#include <errno.h>
#include <stdio.h>

#include "cli/command.h"
#include "lib/base/number.h"
#include "lib/base/units.h"
#include "lib/db/open.h"
#include "reports/server/auth/credentials.h"

static const struct jt_option create_options[] = {
    { "name", "NAME", "what to call it, for listing and revoking" },
    { "admin", NULL, "it sees every job" },
    { "portal", NULL, "it sees what the user sees whom each request names" },
    { "user", "USER", "it sees what this user sees" },
    { "account", "ACCOUNT", "it sees this account's jobs, and its sub-accounts'" },
    { "expires", "TIME", "how long it lasts, or never (default: 90d)" },
    { 0 },
};

static int read_terms(const struct jt_invocation *call, struct jt_token_terms *terms, struct jt_error *err)
{
    const char *expires = jt_flag(call, "expires");
    int scopes = 0;
    *terms = (struct jt_token_terms){ jt_flag(call, "name"),
                                      .lifetime = expires ? jt_parse_duration(expires) : 90 * JT_DAY };
    for (enum jt_claim_scope scope = JT_CLAIM_USER; scope < JT_CLAIM_SCOPES; scope++)
        if (jt_flag(call, jt_claim_scopes[scope])) {
            terms->scope = scope;
            scopes++;
        }
    if (!terms->name || scopes != 1) {
        jt_fail(err, EINVAL, "a token needs --name, and exactly one of --admin, --portal, --user and --account");
        return jt_hint(err, "For example: jobtally token create --name ondemand --portal");
    }
    if (!jt_text_equal(expires, "never") && (terms->lifetime < JT_SECOND || terms->lifetime > 3660 * JT_DAY)) {
        jt_fail(err, EINVAL, "a token cannot expire in \"%.40s\"", expires);
        return jt_hint(err, "Give a time from 1s to 3660d, or never.");
    }
    terms->subject = jt_flag(call, "user") ? jt_flag(call, "user") : jt_flag(call, "account");
    return terms->subject ? jt_claim_check_subject(terms->subject, err) : 0;
}

static int create(const struct jt_invocation *call, struct jt_error *err)
{
    struct jt_token_terms terms;
    if (read_terms(call, &terms, err) < 0)
        return jt_wrong_usage(err);
    g_autoptr(jt_db) db = jt_db_open(&call->settings, JT_PRIVATE_CREATE, err);
    g_autofree char *token = db ? jt_token_create(db, &terms, err) : NULL;
    if (!token)
        return -1;
    puts(token);
    return JT_EXIT_DONE;
}

static int revoke_named(const struct jt_invocation *call, struct jt_error *err)
{
    g_autoptr(jt_db) db = jt_db_open(&call->settings, JT_PRIVATE_EXISTING, err);
    return db ? jt_token_revoke(db, call->arguments.items[0], err) : -1;
}

const struct jt_command jt_token_create_command = {
    .name = "jobtally token create",
    .summary = "Make a bearer token for jobtally serve, and print it.\nIt cannot be shown again.",
    .examples = "  jobtally token create --name ondemand --portal\n"
                "  jobtally token create --name alice-laptop --user alice\n",
    .options = { create_options },
    .settings = JT_DATABASE_SETTINGS,
    .run = create,
};

const struct jt_command jt_token_revoke_command = {
    .name = "jobtally token revoke",
    .arguments = "NAME",
    .summary = "End a token at once.",
    .examples = "  jobtally token revoke portal\n",
    .settings = JT_DATABASE_SETTINGS,
    .run = revoke_named,
};

/* The commands that make credentials for the server: jobtally token create and revoke, and jobtally login. */
#include <errno.h>
#include <stdio.h>
#include <unistd.h>

#include "cli/command.h"
#include "cli/remote.h"
#include "lib/base/cleanup.h"
#include "lib/base/identity.h"
#include "lib/base/json.h"
#include "lib/base/log.h"
#include "lib/base/memory.h"
#include "lib/base/units.h"
#include "lib/db/open.h"
#include "reports/server/auth/credentials.h"
#include "reports/server/route.h"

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

static const struct jt_option login_options[] = {
    { "user", "NAME", "see what this user sees (for admins)" },
    { 0 },
};

static json_t *link_from_server(const struct jt_invocation *call, struct jt_error *err)
{
    json_auto_t *query = json_pack("{ss*}", "expires", jt_flag(call, "expires"));
    struct jt_munged_request request = { "POST", JT_LOGIN_PATH, query, jt_flag(call, "user") };
    return jt_remote_call(&call->settings, &request, err);
}

/* Whoever may write sign-ins can read every run already. */
static json_t *link_from_database(const struct jt_invocation *call, int64_t lifetime, struct jt_error *err)
{
    const char *user = jt_flag(call, "user");
    jt_auto(jt_claim)
        claim = { user ? JT_CLAIM_USER : JT_CLAIM_ADMIN, user ? jt_strdup(user) : jt_user_name(geteuid()) };
    g_autofree char *root = jt_pages_root(&call->settings);
    g_autoptr(jt_db) db = jt_db_open(&call->settings, JT_PRIVATE_CREATE, err);
    return db ? jt_link_create(db, &claim, root, lifetime, err) : NULL;
}

static int log_in(const struct jt_invocation *call, struct jt_error *err)
{
    const char *user = jt_flag(call, "user");
    int64_t lifetime;
    if ((user && jt_claim_check_subject(user, err) < 0) ||
        jt_link_lifetime(jt_flag(call, "expires"), &lifetime, err) < 0)
        return jt_wrong_usage(err);
    json_auto_t *link =
        jt_goes_to_server(call) ? link_from_server(call, err) : link_from_database(call, lifetime, err);
    if (!link)
        return -1;
    g_autofree char *url = jt_text_at(link, "url") ? jt_text_printable(jt_text_at(link, "url")) : NULL;
    if (!url)
        return jt_fail(err, EIO, "the server's answer holds no link");
    if (isatty(STDOUT_FILENO))
        jt_log("open this in your browser within %s; it works once", jt_format_duration(lifetime).text);
    puts(url);
    return JT_EXIT_DONE;
}

const struct jt_command jt_login_command = {
    .name = "jobtally login",
    .summary = "Print a link that signs your browser in to the web pages.\nIt works once, and for five minutes.",
    .examples = "  jobtally login\n  jobtally login --user alice --expires 30m\n",
    .options = { login_options, jt_link_options },
    .settings = JT_ANSWER_SETTINGS | JT_SETTING_BIT(JT_SET_PUBLIC_URL),
    .run = log_in,
};

/* jobtally login. */
#include <errno.h>
#include <stdio.h>
#include <unistd.h>

#include "cli/remote.h"
#include "lib/base/identity.h"
#include "lib/base/json.h"
#include "lib/base/log.h"
#include "lib/base/memory.h"
#include "lib/base/units.h"
#include "lib/db/open.h"
#include "reports/server/route.h"

static const struct jt_option options[] = {
    { "user", "NAME", "see what this user sees (for admins)" },
    { 0 },
};

static json_t *from_server(const struct jt_invocation *call, struct jt_error *err)
{
    json_auto_t *query = json_pack("{ss*}", "expires", jt_flag(call, "expires"));
    struct jt_munged_request request = { "POST", JT_LOGIN_PATH, query, jt_flag(call, "user") };
    struct jt_remote *remote = jt_remote_open(&call->settings, err);
    json_t *link = remote ? jt_remote_call(remote, &request, err) : NULL;
    jt_remote_close(remote);
    return link;
}

/* Whoever may write sign-ins can read every run already. */
static json_t *from_database(const struct jt_invocation *call, int64_t lifetime, struct jt_error *err)
{
    const char *user = jt_flag(call, "user");
    struct jt_claim claim = { user ? JT_CLAIM_USER : JT_CLAIM_ADMIN,
                              user ? jt_strdup(user) : jt_user_name(geteuid()) };
    g_autofree char *root = jt_pages_root(&call->settings);
    g_autoptr(jt_db) db = jt_db_open(&call->settings, JT_PRIVATE_CREATE, err);
    json_t *link = db ? jt_link_create(db, &claim, root, lifetime, err) : NULL;
    jt_claim_free(&claim);
    return link;
}

static int run(const struct jt_invocation *call, struct jt_error *err)
{
    const char *user = jt_flag(call, "user");
    int64_t lifetime;
    if ((user && jt_claim_check_subject(user, err) < 0) ||
        jt_link_lifetime(jt_flag(call, "expires"), &lifetime, err) < 0)
        return jt_wrong_usage(err);
    json_auto_t *link = jt_goes_to_server(call) ? from_server(call, err) : from_database(call, lifetime, err);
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
    .options = { options, jt_link_options },
    .settings = JT_ANSWER_SETTINGS | JT_SETTING_BIT(JT_SET_PUBLIC_URL),
    .run = run,
};

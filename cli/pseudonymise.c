/* jobtally pseudonymise. */
#include <errno.h>
#include <string.h>

#include "accounting/write/pseudonymise.h"
#include "cli/command.h"
#include "cli/output.h"
#include "lib/db/open.h"
#include "reports/render/formats.h"

static const struct jt_option options[] = {
    { "uid", "N", "the user's number too, for records that have only that" },
    { "yes", NULL, "do it, for good; without this, only show what would change" },
    { 0 },
};

static char *outcome_text(const json_t *outcome)
{
    static const char *const counts[][2] = {
        { "runs", "runs" },
        { "statements", "records of schedulers, and corrections" },
        { "events", "events of nodes" },
        { "ledger_entries", "ledger entries" },
        { "other_entries", "entries of rates, grants and accounts" },
        { "tokens", "tokens, which are revoked" },
        { "set_aside", "records that are set aside" },
    };
    static const struct jt_list_column headings[] = { { "KIND", "kind" }, { "NAME", "name" }, { 0 } };
    const char *pseudonym = jt_row_text(outcome, "pseudonym");
    struct jt_buffer text = { 0 };
    if (pseudonym)
        jt_buffer_printf(&text, "The user is now %s in:\n", pseudonym);
    else
        jt_buffer_puts(&text, "The user would get a pseudonym in:\n");
    for (size_t i = 0; i < G_N_ELEMENTS(counts); i++)
        jt_buffer_printf(&text, "%9s  %s\n", jt_figure(outcome, counts[i][0], JT_CELL_NUMBER).text, counts[i][1]);
    if (json_array_size(json_object_get(outcome, "left"))) {
        jt_buffer_puts(&text, "\nThese hold the name too, and stay as they are:\n");
        struct jt_page page = { .is_text = true };
        jt_page_add_list(&page, &(struct jt_list){ "left", headings }, outcome);
        jt_page_write_text(&page, false, &text);
        jt_page_free(&page);
    }
    return text.data;
}

static int check_user(const struct jt_departure *user, struct jt_error *err)
{
    if (!g_utf8_validate(user->name, -1, NULL) || strlen(user->name) > 256 ||
        !g_regex_match_simple("^[^\\x00-\\x20\\x7f]+$", user->name, G_REGEX_DOLLAR_ENDONLY, 0))
        return jt_fail(err, EINVAL, "a user's name is 1 to 256 bytes of UTF-8, without spaces");
    if (g_regex_match_simple("^former(-[0-9a-f]{10})?$", user->name, G_REGEX_CASELESS, 0))
        return jt_fail(err, EINVAL, "\"%s\" is a pseudonym, or the start of every one", user->name);
    if (user->uid && !g_regex_match_simple("^(0|[1-9][0-9]{0,9})$", user->uid, G_REGEX_DOLLAR_ENDONLY, 0))
        return jt_fail(err, EINVAL, "--uid %.40s is not a user's number", user->uid);
    return 0;
}

static int run(const struct jt_invocation *call, struct jt_error *err)
{
    struct jt_departure user = { call->arguments.items[0], jt_flag(call, "uid"), jt_flag(call, "yes") };
    struct jt_output output;
    if (jt_output_choose(&output, call, "output", JT_PLAIN_FORMATS, err) < 0 || check_user(&user, err) < 0)
        return jt_wrong_usage(err);
    g_autoptr(jt_db) db = jt_db_open(&call->settings, JT_PRIVATE_EXISTING, err);
    json_t *outcome = db ? jt_pseudonymise(db, &call->settings, &user, err) : NULL;
    if (jt_output_write(&output, outcome, outcome_text, err) < 0)
        return -1;
    if (user.commits)
        return JT_EXIT_DONE;
    jt_fail(err, ECANCELED, "nothing was changed");
    return jt_hint(err, "To do it, add --yes. It cannot be undone.");
}

const struct jt_command jt_pseudonymise_command = {
    .name = "jobtally pseudonymise",
    .arguments = "USER",
    .summary = "Replace a departed user's name with a pseudonym.\nEvery total stays as it is.",
    .examples = "  jobtally pseudonymise alice\n  jobtally pseudonymise alice --uid 20117 --yes\n",
    .options = { options, jt_output_options },
    .settings = JT_DATABASE_SETTINGS,
    .run = run,
};

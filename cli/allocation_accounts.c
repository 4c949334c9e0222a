/* jobtally allocation account and import. */
#include <errno.h>
#include <stdio.h>
#include <unistd.h>

#include "accounting/write/accounts.h"
#include "accounting/write/sacctmgr.h"
#include "cli/command.h"
#include "lib/base/identity.h"
#include "lib/base/memory.h"
#include "lib/db/open.h"

static const struct jt_option account_options[] = {
    { "parent", "ACCOUNT", "its parent, whose grants cover it" },
    { "members", "USERS", "add these members, as a comma list" },
    { "coordinators", "USERS", "add these coordinators" },
    { "remove", NULL, "take away what is named instead" },
    { 0 },
};

static int store(const struct jt_invocation *call, json_t *changes, struct jt_error *err)
{
    jt_autofree char *author = jt_user_name(geteuid());
    struct jt_db *db = jt_db_open(&call->settings, JT_PRIVATE_CREATE, err);
    int count = db ? jt_accounts_store(db, changes, author, err) : -1;
    jt_db_close(db);
    if (count < 0)
        return -1;
    printf("Stored %d change%s.\n", count, count == 1 ? "" : "s");
    return JT_EXIT_DONE;
}

static int change_account(const struct jt_invocation *call, struct jt_error *err)
{
    static const struct {
        const char *flag, *role, *separators;
    } kinds[] = { { "parent", "parent", "" },
                  { "members", "member", "," },
                  { "coordinators", "coordinator", "," } };
    const char *account = call->arguments.items[0];
    json_auto_t *changes = json_array();
    for (size_t k = 0; k < JT_COUNT(kinds); k++) {
        jt_auto(jt_strings) names = { 0 };
        jt_strings_split(&names, jt_flag(call, kinds[k].flag), kinds[k].separators);
        for (size_t i = 0; i < names.count; i++)
            jt_account_change(changes, account, kinds[k].role, names.items[i], !jt_flag(call, "remove"));
    }
    if (*account && json_array_size(changes))
        return store(call, changes, err);
    jt_fail(err, EINVAL, "name an account, and give --parent, --members or --coordinators");
    return jt_wrong_usage(err);
}

static int import_accounts(const struct jt_invocation *call, struct jt_error *err)
{
    json_auto_t *changes = json_array();
    if (jt_sacctmgr_read(call->arguments.items[0], call->settings.text[JT_SET_ENCODING], changes, err) < 0)
        return -1;
    return store(call, changes, err);
}

const struct jt_command jt_allocation_account_command = {
    .syntax = {
        .command = "jobtally allocation account",
        .arguments = "ACCOUNT",
        .summary = "Change an account's parent, members or coordinators.",
        .examples = "  jobtally allocation account physics --parent science --members alice,bob\n",
        .options = { account_options },
        .settings = JT_DATABASE_SETTINGS,
    },
    .run = change_account,
};

const struct jt_command jt_allocation_import_command = {
    .syntax = {
        .command = "jobtally allocation import",
        .arguments = "FILE",
        .summary = "Read parents, members and coordinators from sacctmgr -P.",
        .examples = "  jobtally allocation import associations.txt\n",
        .settings = JT_DATABASE_SETTINGS | JT_SETTING_BIT(JT_SET_ENCODING),
    },
    .run = import_accounts,
};

/* jobtally allocation account and import. */
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "accounting/write/accounts.h"
#include "cli/command.h"
#include "ingest/readers/slurm/sacct_layout.h"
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
    g_autoptr(jt_db) db = jt_db_open(&call->settings, JT_PRIVATE_CREATE, err);
    int count = db ? jt_accounts_store(db, changes, author, err) : -1;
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

#define SACCTMGR_HINT \
    "Use: sacctmgr -P show assoc cluster=NAME format=Account,ParentName,User; " \
    "sacctmgr -P show account withcoord format=Account,Coordinators"

enum column { ACCOUNT, PARENT, USER, COORDINATORS, COLUMNS };

/* The state of reading what `sacctmgr -P` or -p prints. */
struct reading {
    const char *name;              /* of the file */
    struct jt_sacct_layout layout; /* only its delimiter and quoting are used */
    char delimiter;                /* of the latest header */
    size_t width;                  /* of the latest header; 0 before the first */
    unsigned place[COLUMNS];       /* from 1; 0 if the header lacks it */
    json_t *changes, *parents;
};

static bool read_header(struct reading *reading, const struct jt_sacct_pieces *fields)
{
    static const struct {
        const char *title;
        enum column column;
    } titles[] = { { "Account", ACCOUNT },          { "Par Name", PARENT }, { "ParentName", PARENT },
                   { "Parent Name", PARENT },       { "User", USER },       { "Coord Accounts", COORDINATORS },
                   { "Coordinators", COORDINATORS } };
    unsigned place[COLUMNS] = { 0 };
    for (unsigned f = 0; f < fields->count; f++)
        for (size_t t = 0; t < JT_COUNT(titles); t++)
            if (g_ascii_strcasecmp(fields->items[f], titles[t].title) == 0)
                place[titles[t].column] = f + 1;
    if (!place[ACCOUNT] || !(place[PARENT] || place[USER] || place[COORDINATORS]))
        return false;
    memcpy(reading->place, place, sizeof place);
    reading->width = fields->count;
    return true;
}

static int read_row(struct reading *reading, const struct jt_sacct_pieces *fields, struct jt_error *err)
{
    size_t filled = 0;
    for (size_t f = 0; f < fields->count; f++)
        filled += *fields->items[f] != '\0';
    if (!filled) /* a spreadsheet's empty row */
        return 0;
    if (fields->count != reading->width)
        return jt_fail(err, EINVAL, "%zu fields, where the header has %zu", fields->count, reading->width);
    const char *value[COLUMNS];
    for (size_t c = 0; c < COLUMNS; c++) {
        value[c] = reading->place[c] ? fields->items[reading->place[c] - 1] : "";
        if (!g_utf8_validate(value[c], -1, NULL) || strstr(value[c], JT_REPLACEMENT))
            return jt_fail(err, EILSEQ, "\"%.60s\" has bytes that are not text", value[c]);
    }
    if (!*value[ACCOUNT])
        return jt_fail(err, EINVAL, "the account is empty");
    if (*value[USER]) {
        jt_account_change(reading->changes, value[ACCOUNT], "member", value[USER], true);
    } else if (*value[PARENT]) {
        const char *earlier = json_string_value(json_object_get(reading->parents, value[ACCOUNT]));
        if (earlier && !jt_text_equal(earlier, value[PARENT]))
            return jt_fail(err, EINVAL, "account %s has two parents, %s and %s", value[ACCOUNT], earlier,
                           value[PARENT]);
        json_object_set_new(reading->parents, value[ACCOUNT], json_string(value[PARENT]));
        jt_account_change(reading->changes, value[ACCOUNT], "parent", value[PARENT], true);
    }
    jt_auto(jt_strings) names = { 0 };
    jt_strings_split(&names, value[COORDINATORS], ",");
    for (size_t i = 0; i < names.count; i++)
        jt_account_change(reading->changes, value[ACCOUNT], "coordinator", names.items[i], true);
    return 0;
}

static struct jt_sacct_pieces split(struct reading *reading, char delimiter, const char *text)
{
    reading->layout.delimiter[0] = delimiter;
    struct jt_sacct_pieces fields = jt_sacct_split(&reading->layout, text);
    for (size_t f = 0; f < fields.count; f++)
        g_strstrip(fields.items[f]);
    return fields;
}

/* Lines above the first header are passed over, and so are commands and those without the header's delimiter. */
static int read_line(void *context, const struct jt_line *line, struct jt_error *err)
{
    struct reading *reading = context;
    if (strstr(line->text, "sacctmgr "))
        return 0;
    for (const char *delimiter = "|\t;,"; *delimiter; delimiter++) {
        jt_auto(jt_sacct_pieces) titles = split(reading, *delimiter, line->text);
        if (read_header(reading, &titles)) {
            reading->delimiter = *delimiter;
            return 0;
        }
    }
    if (!reading->width || !strchr(line->text, reading->delimiter))
        return 0;
    jt_auto(jt_sacct_pieces) fields = split(reading, reading->delimiter, line->text);
    if (read_row(reading, &fields, err) == 0)
        return 0;
    bool stray_bytes = err->errnum == EILSEQ || !g_utf8_validate(line->text, -1, NULL);
    jt_hint(err, stray_bytes ? JT_ENCODING_HINT : SACCTMGR_HINT);
    return jt_wrap(err, "%s:%" PRId64, reading->name, line->number);
}

static int import_accounts(const struct jt_invocation *call, struct jt_error *err)
{
    g_autoptr(jt_input) input = jt_input_open(call->arguments.items[0], call->settings.text[JT_SET_ENCODING], err);
    if (!input)
        return -1;
    json_auto_t *changes = json_array(), *parents = json_object();
    struct reading reading = { jt_input_name(input), .layout.quoted = true, .changes = changes,
                               .parents = parents };
    if (jt_input_each_line(input, read_line, &reading, err) < 0)
        return -1;
    if (reading.width)
        return store(call, changes, err);
    jt_fail(err, EINVAL, "%s has no header with Account and one of User, ParentName and Coordinators",
            reading.name);
    return jt_hint(err, SACCTMGR_HINT);
}

const struct jt_command jt_allocation_account_command = {
    .name = "jobtally allocation account",
    .arguments = "ACCOUNT",
    .summary = "Change an account's parent, members or coordinators.",
    .examples = "  jobtally allocation account physics --parent science --members alice,bob\n",
    .options = { account_options },
    .settings = JT_DATABASE_SETTINGS,
    .run = change_account,
};

const struct jt_command jt_allocation_import_command = {
    .name = "jobtally allocation import",
    .arguments = "FILE",
    .summary = "Read parents, members and coordinators from sacctmgr -P.",
    .examples = "  jobtally allocation import associations.txt\n",
    .settings = JT_DATABASE_SETTINGS | JT_SETTING_BIT(JT_SET_ENCODING),
    .run = import_accounts,
};

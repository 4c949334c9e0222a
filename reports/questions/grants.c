/* Grants, as they are stored. */
#include "reports/questions/table.h"

extern const char jt_sql_list_grants[];

static const struct jt_list_column columns[] = {
    { "Grant", "id", JT_CELL_COUNT, 0, "Its number." },
    { "Account", "account", JT_CELL_TEXT, 0, "The account that it is for, with those beneath it." },
    { "Unit", "unit", JT_CELL_TEXT, 0, "charged_hours or gpu_hours." },
    { "Hours", "granted_hours", JT_CELL_NUMBER, 0, "How much it grants." },
    { "From", "from", JT_CELL_DATE, 0, "Its first day." },
    { "Before", "to", JT_CELL_DATE, 0, "The day after its last." },
    { "Reason", "reason", JT_CELL_PROSE, JT_NULLABLE, "Why it was granted.", 1 },
    { "By", "author", JT_CELL_TEXT, 0, "Who granted it." },
    { NULL, "posted", JT_CELL_TIME, 0, "When it was granted." },
    { NULL, "revoked", JT_CELL_TEXT, JT_NULLABLE, "Null unless it was revoked." },
    { NULL, "revoked.reason", JT_CELL_PROSE, 0, "Why it was revoked." },
    { "Revoked by", "revoked.author", JT_CELL_TEXT, 0, "Who revoked it." },
    { NULL, "revoked.posted", JT_CELL_TIME, 0, "When it was revoked." },
    { 0 },
};

const struct jt_question jt_grants_question = {
    .syntax = {
        .name = "jobtally allocation grants",
        .arguments = "[ACCOUNT]",
        .summary = "List the grants, revoked ones too.",
        .examples = "  jobtally allocation grants physics\n",
    },
    .argument = { "account", "NAME", "of this account" },
    .paths = { "/allocations/grants" },
    .access = JT_FOR_ANY_IDENTITY,
    .schema = "Grants",
    .sql = jt_sql_list_grants,
    .lists = { { "grants", columns, "Grant", "There are no grants." } },
    .title = "Grants",
};

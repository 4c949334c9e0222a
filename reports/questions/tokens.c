/* The bearer tokens. It has no route, so only those who can reach the database can list them. */
#include "reports/questions/table.h"

extern const char jt_sql_list_tokens[];

static const struct jt_list_column columns[] = {
    { "Name", "name", JT_CELL_TEXT, 0, "What it is called." },
    { "Scope", "scope", JT_CELL_TEXT, 0, "admin, portal, user or account." },
    { "For", "subject", JT_CELL_TEXT, JT_NULLABLE, "The user or the account." },
    { "Created", "created", JT_CELL_TIME, 0, "When it was made." },
    { "Expires", "expires", JT_CELL_TIME, JT_NULLABLE, "When it ends, unless it never does." },
    { "State", "state", JT_CELL_TEXT, 0, "valid or expired." },
    { 0 },
};

const struct jt_question jt_tokens_question = {
    .syntax = {
        .name = "jobtally token list",
        .summary = "List the tokens that are not revoked.",
        .examples = "  jobtally token list\n",
    },
    .access = JT_FOR_ADMINS,
    .sql = jt_sql_list_tokens,
    .lists = { { "tokens", columns, .if_empty = "There are no tokens." } },
    .title = "Tokens",
};

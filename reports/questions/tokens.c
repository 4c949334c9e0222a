/* The bearer tokens. It has no route, so only those who can reach the database can list them. */
#include "reports/questions/table.h"

extern const char jt_sql_list_tokens[];

static json_t *answer(const struct jt_query *q, struct jt_error *err)
{
    json_t *rows = jt_db_rows(q->db, jt_sql_list_tokens, JT_NO_PARAMS, err);
    return rows ? json_pack("{so}", "tokens", rows) : NULL;
}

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
    .answer = answer,
    .is_bare = true,
    .lists = { { "tokens", columns, .if_empty = "There are no tokens." } },
    .title = "Tokens",
};

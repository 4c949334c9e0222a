#include "reports/server/auth/tokens.h"

#include <errno.h>
#include <inttypes.h>

#include "lib/base/memory.h"
#include "lib/base/number.h"
#include "lib/db/rows.h"
#include "reports/render/table.h"
#include "reports/render/values.h"
#include "reports/server/auth/secret.h"

extern const char jt_sql_add_token[], jt_sql_find_token[], jt_sql_list_tokens[];

char *jt_token_create(struct jt_db *db, const struct jt_token_terms *terms, struct jt_error *err)
{
    char *token = jt_secret_new(err);
    if (!token)
        return NULL;
    char *hash = jt_secret_hash(token),
         *length = jt_known(terms->lifetime) ? jt_format("%" PRId64, terms->lifetime) : NULL;
    int result = jt_db_do(db, jt_sql_add_token,
                          JT_PARAMS(hash, terms->name, jt_claim_scopes[terms->scope], terms->subject, length), err);
    free(length);
    free(hash);
    if (result == 0)
        return token;
    if (err->errnum == EEXIST) {
        jt_fail(err, EEXIST, "there is a token called \"%s\" already", terms->name);
        jt_hint(err, "Choose another name, or end the old one with: jobtally token revoke NAME");
    }
    free(token);
    return NULL;
}

int jt_token_revoke(struct jt_db *db, const char *name, struct jt_error *err)
{
    int64_t count =
        jt_db_count(db, "UPDATE token SET revoked_at = now() WHERE name = $1 AND revoked_at IS NULL RETURNING 1",
                    JT_PARAMS(name), err);
    if (count)
        return count < 0 ? -1 : 0;
    jt_fail(err, ENOENT, "there is no token called \"%s\"", name);
    return jt_hint(err, "See the names with: jobtally token list");
}

json_t *jt_token_list(struct jt_db *db, struct jt_error *err)
{
    json_t *rows = jt_db_rows(db, jt_sql_list_tokens, JT_NO_PARAMS, err);
    return rows ? json_pack("{so}", "tokens", rows) : NULL;
}

char *jt_tokens_text(const json_t *tokens)
{
    static const struct jt_list_column headings[] = {
        { "NAME", "name" },
        { "SCOPE", "scope" },
        { "FOR", "subject" },
        { "CREATED", "created", JT_CELL_TIME },
        { "EXPIRES", "expires", JT_CELL_TIME },
        { "STATE", "state" },
        { 0 },
    };
    return jt_table_or(headings, jt_json_at(tokens, "tokens"), "There are no tokens.");
}

int jt_token_check(struct jt_db *db, const char *token, struct jt_claim *claim, struct jt_error *err)
{
    return jt_claim_find(db, jt_sql_find_token, token, claim, err);
}

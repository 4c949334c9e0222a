#include "reports/tokens.h"

#include <errno.h>
#include <sys/random.h>

#include "common/buffer.h"
#include "common/db/rows.h"
#include "common/memory.h"
#include "reports/values.h"

extern const char jt_sql_list_tokens[];

/* A plain hash is enough: 256 random bits cannot be guessed at any speed. The caller frees it with g_free. */
static char *hash_of(const char *token)
{
    return g_compute_checksum_for_string(G_CHECKSUM_SHA256, token, -1);
}

char *jt_token_create(struct jt_db *db, const char *name, const struct jt_viewer *viewer, struct jt_error *err)
{
    unsigned char secret[32];
    if (getrandom(secret, sizeof secret, 0) != sizeof secret) {
        jt_fail_errno(err, "cannot get random bytes");
        return NULL;
    }
    struct jt_buffer token = { 0 };
    jt_buffer_puts(&token, "jt_");
    for (size_t i = 0; i < sizeof secret; i++)
        jt_buffer_printf(&token, "%02x", secret[i]);
    char *hash = hash_of(token.data);
    const char *scope = viewer->user ? "user" : viewer->account ? "account" : "admin";
    int result =
        jt_db_do(db, "INSERT INTO token (hash, name, scope, subject) VALUES (decode($1, 'hex'), $2, $3, $4)",
                 JT_PARAMS(hash, name, scope, viewer->user ? viewer->user : viewer->account), err);
    g_free(hash);
    if (result == 0)
        return jt_buffer_take(&token);
    if (err->errnum == EEXIST) {
        jt_fail(err, EEXIST, "there is a token called \"%s\" already", name);
        jt_hint(err, "Choose another name, or end the old one with: jobtally token revoke NAME");
    }
    jt_buffer_free(&token);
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

int jt_token_check(struct jt_db *db, const char *token, struct jt_viewer *viewer, struct jt_error *err)
{
    char *hash = hash_of(token);
    json_t *rows = jt_db_rows(
        db,
        "SELECT json_build_object(scope, subject) FROM token WHERE hash = decode($1, 'hex') AND revoked_at IS NULL",
        JT_PARAMS(hash), err);
    const json_t *row = json_array_get(rows, 0);
    *viewer = (struct jt_viewer){ .user = jt_strdup(jt_text_at(row, "user")),
                                  .accounts = jt_strdup(jt_text_at(row, "account")) };
    /* A scope that this release does not know must not pass for an admin's. */
    int result = rows ? viewer->user || viewer->account || jt_json_at(row, "admin") : -1;
    json_decref(rows);
    g_free(hash);
    return result;
}

#include "reports/server/auth/claim.h"

#include <errno.h>
#include <glib.h>

#include "lib/base/memory.h"
#include "lib/base/text.h"
#include "reports/render/values.h"
#include "reports/server/auth/secret.h"

const char *const jt_claim_scopes[JT_CLAIM_SCOPES] = {
    [JT_CLAIM_PERSON] = "person", [JT_CLAIM_USER] = "user",   [JT_CLAIM_ACCOUNT] = "account",
    [JT_CLAIM_PORTAL] = "portal", [JT_CLAIM_ADMIN] = "admin",
};

int jt_claim_find(struct jt_db *db, const char *sql, const char *secret, struct jt_claim *claim,
                  struct jt_error *err)
{
    char *hash = jt_secret_hash(secret);
    json_t *rows = jt_db_rows(db, sql, JT_PARAMS(hash), err);
    const json_t *row = json_array_get(rows, 0);
    *claim = (struct jt_claim){ .subject = jt_strdup(jt_text_at(row, "subject")),
                                .token = jt_strdup(jt_text_at(row, "token")),
                                .manages_nothing = json_is_true(json_object_get(row, "manages_nothing")) };
    for (enum jt_claim_scope scope = JT_CLAIM_PERSON; claim->subject && scope < JT_CLAIM_SCOPES; scope++)
        if (jt_text_equal(jt_text_at(row, "scope"), jt_claim_scopes[scope]))
            claim->scope = scope;
    int result = rows ? claim->scope != JT_CLAIM_NONE : -1;
    json_decref(rows);
    free(hash);
    return result;
}

int jt_claim_check_subject(const char *text, struct jt_error *err)
{
    size_t length = 0;
    while (!g_ascii_iscntrl(text[length]) && text[length] != ',')
        length++;
    if (length && length <= JT_NAME_MAX && !text[length] && g_utf8_validate(text, -1, NULL))
        return 0;
    jt_fail(err, EINVAL, "\"%.60s\" is not one name", text);
    return jt_hint(err, "A user's or an account's name has 1 to %d bytes of UTF-8, and no comma.", JT_NAME_MAX);
}

void jt_claim_free(struct jt_claim *claim)
{
    free(claim->subject);
    free(claim->token);
    *claim = (struct jt_claim){ 0 };
}

#include "reports/server/auth/sign_in.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "lib/base/memory.h"
#include "lib/base/units.h"
#include "reports/server/auth/secret.h"

extern const char jt_sql_add_sign_in[], jt_sql_find_session[], jt_sql_take_link[];

const struct jt_option jt_link_options[] = {
    { "expires", "TIME", "how long the link can be used (default: 5m, at most 1h)" },
    { 0 },
};

int jt_link_lifetime(const char *text, int64_t *lifetime, struct jt_error *err)
{
    *lifetime = text ? jt_parse_duration(text) : 5 * JT_MINUTE;
    if (*lifetime >= JT_SECOND && *lifetime <= JT_HOUR)
        return 0;
    jt_fail(err, EINVAL, "a link cannot expire in \"%.40s\"", text);
    return jt_hint(err, "Give a time from 1s to 1h, such as 10m.");
}

char *jt_pages_root(const struct jt_settings *settings)
{
    if (settings->text[JT_SET_PUBLIC_URL])
        return jt_strdup(settings->text[JT_SET_PUBLIC_URL]);
    return jt_format("http%s://%s", settings->text[JT_SET_TLS_CERTIFICATE] ? "s" : "",
                     settings->text[JT_SET_LISTEN]);
}

static char *add(struct jt_db *db, const struct jt_claim *claim, bool is_link, int64_t lifetime,
                 struct jt_error *err)
{
    char *secret = jt_secret_new(err);
    if (!secret)
        return NULL;
    char *hash = jt_secret_hash(secret), *length = jt_format("%" PRId64, lifetime);
    if (jt_db_do(db, jt_sql_add_sign_in,
                 JT_PARAMS(hash, is_link ? "true" : "false", jt_claim_scopes[claim->scope], claim->subject,
                           claim->token, length),
                 err) < 0) {
        free(secret);
        secret = NULL;
    }
    free(length);
    free(hash);
    return secret;
}

json_t *jt_link_create(struct jt_db *db, const struct jt_claim *claim, const char *root, int64_t lifetime,
                       struct jt_error *err)
{
    char *code = add(db, claim, true, lifetime, err);
    if (!code)
        return NULL;
    json_t *url = json_sprintf("%.*s" JT_SIGN_IN_PATH "?code=%s", (int)strlen(root) - jt_text_ends_with(root, "/"),
                               root, code);
    free(code);
    if (!url)
        jt_fail(err, EINVAL, "the server's address is not UTF-8");
    return json_pack("{so sI}", "url", url, "expires_seconds", (json_int_t)(lifetime / JT_SECOND));
}

int jt_link_take(struct jt_db *db, const char *code, struct jt_claim *claim, struct jt_error *err)
{
    return jt_claim_find(db, jt_sql_take_link, code, claim, err);
}

char *jt_session_open(struct jt_db *db, const struct jt_claim *claim, struct jt_error *err)
{
    return add(db, claim, false, JT_SESSION_LIFETIME, err);
}

int jt_session_check(struct jt_db *db, const char *secret, struct jt_claim *claim, struct jt_error *err)
{
    return jt_claim_find(db, jt_sql_find_session, secret, claim, err);
}

int jt_session_end(struct jt_db *db, const char *secret, struct jt_error *err)
{
    char *hash = jt_secret_hash(secret);
    int result = jt_db_do(db, "DELETE FROM sign_in WHERE hash = decode($1, 'hex')", JT_PARAMS(hash), err);
    free(hash);
    return result;
}

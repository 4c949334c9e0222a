#include "reports/server/auth/credentials.h"

#include <errno.h>
#include <string.h>
#include <sys/random.h>

#include "lib/base/json.h"
#include "lib/base/memory.h"
#include "lib/base/number.h"
#include "lib/base/units.h"

extern const char jt_sql_add_token[], jt_sql_find_token[], jt_sql_add_sign_in[], jt_sql_find_session[],
    jt_sql_take_link[];

const char *const jt_claim_scopes[JT_CLAIM_SCOPES] = {
    [JT_CLAIM_PERSON] = "person", [JT_CLAIM_USER] = "user",   [JT_CLAIM_ACCOUNT] = "account",
    [JT_CLAIM_PORTAL] = "portal", [JT_CLAIM_ADMIN] = "admin",
};

static char *new_secret(struct jt_error *err)
{
    unsigned char bytes[32];
    if (getrandom(bytes, sizeof bytes, 0) != sizeof bytes) {
        jt_fail_errno(err, "cannot get random bytes");
        return NULL;
    }
    struct jt_buffer secret = { 0 };
    jt_buffer_puts(&secret, JT_SECRET_PREFIX);
    for (size_t i = 0; i < sizeof bytes; i++)
        jt_buffer_printf(&secret, "%02x", bytes[i]);
    return jt_buffer_take(&secret);
}

/* A plain hash is enough, because 256 random bits cannot be guessed. */
char *jt_secret_hash(const char *secret)
{
    return g_compute_checksum_for_string(G_CHECKSUM_SHA256, secret, -1);
}

int jt_claim_find(struct jt_db *db, enum jt_secret_kind kind, const char *hash, struct jt_claim *claim,
                  struct jt_error *err)
{
    /* Each takes a secret's hash, and gives at most one row of scope, subject and token. */
    static const char *const queries[] = {
        [JT_TOKEN] = jt_sql_find_token, [JT_LINK] = jt_sql_take_link, [JT_SESSION] = jt_sql_find_session
    };
    json_auto_t *rows = jt_db_rows(db, queries[kind], JT_PARAMS(hash), err);
    const json_t *row = json_array_get(rows, 0);
    *claim = (struct jt_claim){ .subject = jt_strdup(jt_text_at(row, "subject")),
                                .token = jt_strdup(jt_text_at(row, "token")),
                                .manages_nothing = json_is_true(json_object_get(row, "manages_nothing")) };
    for (enum jt_claim_scope scope = JT_CLAIM_PERSON; claim->subject && scope < JT_CLAIM_SCOPES; scope++)
        if (jt_text_equal(jt_text_at(row, "scope"), jt_claim_scopes[scope]))
            claim->scope = scope;
    return rows ? claim->scope != JT_CLAIM_NONE : -1;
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

char *jt_token_create(struct jt_db *db, const struct jt_token_terms *terms, struct jt_error *err)
{
    g_autofree char *token = new_secret(err);
    if (!token)
        return NULL;
    g_autofree char *hash = jt_secret_hash(token);
    const char *lifetime = jt_known(terms->lifetime) ? JT_NUMBER_PARAM(terms->lifetime) : NULL;
    if (jt_db_do(db, jt_sql_add_token,
                 JT_PARAMS(hash, terms->name, jt_claim_scopes[terms->scope], terms->subject, lifetime), err) == 0)
        return g_steal_pointer(&token);
    if (err->errnum == EEXIST) {
        jt_fail(err, EEXIST, "there is a token called \"%s\" already", terms->name);
        jt_hint(err, "Choose another name, or end the old one with: jobtally token revoke NAME");
    }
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

static char *add_sign_in(struct jt_db *db, const struct jt_claim *claim, bool is_link, int64_t lifetime,
                         struct jt_error *err)
{
    g_autofree char *secret = new_secret(err);
    if (!secret)
        return NULL;
    g_autofree char *hash = jt_secret_hash(secret);
    struct jt_params params = JT_PARAMS(hash, is_link ? "true" : "false", jt_claim_scopes[claim->scope],
                                        claim->subject, claim->token, JT_NUMBER_PARAM(lifetime));
    return jt_db_do(db, jt_sql_add_sign_in, params, err) < 0 ? NULL : g_steal_pointer(&secret);
}

json_t *jt_link_create(struct jt_db *db, const struct jt_claim *claim, const char *root, int64_t lifetime,
                       struct jt_error *err)
{
    g_autofree char *code = add_sign_in(db, claim, true, lifetime, err);
    if (!code)
        return NULL;
    json_t *url = json_sprintf("%.*s" JT_SIGN_IN_PATH "?code=%s", (int)strlen(root) - jt_text_ends_with(root, "/"),
                               root, code);
    if (!url)
        jt_fail(err, EINVAL, "the server's address is not UTF-8");
    return json_pack("{so sI}", "url", url, "expires_seconds", (json_int_t)(lifetime / JT_SECOND));
}

char *jt_session_open(struct jt_db *db, const struct jt_claim *claim, struct jt_error *err)
{
    return add_sign_in(db, claim, false, JT_SESSION_LIFETIME, err);
}

int jt_session_end(struct jt_db *db, const char *secret, struct jt_error *err)
{
    g_autofree char *hash = jt_secret_hash(secret);
    return jt_db_do(db, "DELETE FROM sign_in WHERE hash = decode($1, 'hex')", JT_PARAMS(hash), err);
}

#include "reports/server/auth/lookup_limit.h"

#include <errno.h>

#include "lib/base/memory.h"
#include "reports/server/auth/munge.h"
#include "reports/server/service.h"

#define INVALID_SECRETS "invalid secrets" /* their label in the rate limit */
#define LIST_LIFETIME_US G_USEC_PER_SEC

extern const char jt_sql_list_secrets[];

struct jt_lookup_limit {
    GMutex mutex;   /* guards the list */
    json_t *hashes; /* an object whose keys are those of the valid secrets */
    GMutex reading; /* is held while the list is read, and guards the time */
    int64_t read_at;
};

struct jt_lookup_limit *jt_lookup_limit_new(void)
{
    struct jt_lookup_limit *limit = jt_alloc(1, sizeof *limit);
    limit->hashes = json_object();
    return limit;
}

void jt_lookup_limit_free(struct jt_lookup_limit *limit)
{
    json_decref(limit->hashes);
    free(limit);
}

void jt_lookup_limit_allow(struct jt_lookup_limit *limit, const char *secret)
{
    g_autofree char *hash = jt_secret_hash(secret);
    G_GNUC_UNUSED g_autoptr(GMutexLocker) lock = g_mutex_locker_new(&limit->mutex);
    if (limit->read_at && g_get_monotonic_time() - limit->read_at < LIST_LIFETIME_US)
        json_object_set_new(limit->hashes, hash, json_true());
}

static bool is_listed(struct jt_lookup_limit *limit, const char *hash)
{
    G_GNUC_UNUSED g_autoptr(GMutexLocker) lock = g_mutex_locker_new(&limit->mutex);
    return json_object_get(limit->hashes, hash);
}

static void take_off_list(struct jt_lookup_limit *limit, const char *hash)
{
    G_GNUC_UNUSED g_autoptr(GMutexLocker) lock = g_mutex_locker_new(&limit->mutex);
    json_object_del(limit->hashes, hash);
}

static int refresh_list(struct jt_call *call, struct jt_error *err)
{
    struct jt_lookup_limit *limit = call->service->lookup_limit;
    G_GNUC_UNUSED g_autoptr(GMutexLocker) reading = g_mutex_locker_new(&limit->reading);
    if (g_get_monotonic_time() - limit->read_at < LIST_LIFETIME_US)
        return 0;
    json_t *hashes = jt_call_db(call, err) ? jt_db_row(call->db, jt_sql_list_secrets, JT_NO_PARAMS, err) : NULL;
    G_GNUC_UNUSED g_autoptr(GMutexLocker) lock = g_mutex_locker_new(&limit->mutex);
    limit->read_at = g_get_monotonic_time();
    if (!hashes)
        return -1;
    json_decref(limit->hashes);
    limit->hashes = hashes;
    return 0;
}

/* Returns 1 if the secret is worth looking up, 0 if it is not, or -1. */
static int may_be_valid(struct jt_call *call, const char *hash, struct jt_error *err)
{
    struct jt_service *service = call->service;
    if (jt_rate_limit_check(service->rate_limit, INVALID_SECRETS, err) == 0 ||
        is_listed(service->lookup_limit, hash))
        return 1;
    if (refresh_list(call, err) < 0)
        return -1;
    return is_listed(service->lookup_limit, hash);
}

/* With a user, the label is that user's alone, so that one of a portal's visitors cannot shut out the others. */
static char *label_of_secret(const char *hash, const char *user)
{
    return jt_format("secret %s %s", hash, user ? user : "");
}

static int check_refusals(const struct jt_call *call, const char *hash, const char *user, struct jt_error *err)
{
    g_autofree char *label = label_of_secret(hash, user);
    return jt_rate_limit_check(call->service->rate_limit, label, err);
}

int jt_call_find_claim(struct jt_call *call, enum jt_secret_kind kind, const char *secret, struct jt_claim *claim,
                       struct jt_error *err)
{
    g_autofree char *hash = jt_secret_hash(secret);
    const char *user = jt_http_header(call->request, JT_ACTING_HEADER);
    if (check_refusals(call, hash, NULL, err) < 0 || (user && check_refusals(call, hash, user, err) < 0))
        return -1;
    int worth = may_be_valid(call, hash, err);
    if (!worth && kind == JT_SESSION) /* its browser must still be able to sign in again */
        return 0;
    if (!worth)
        return jt_fail(err, EDQUOT, "the server is getting too many invalid tokens, and does not know this one");
    if (worth < 0 || !jt_call_db(call, err))
        return -1;
    int found = jt_claim_find(call->db, kind, hash, claim, err);
    if (found > 0)
        call->secret_hash = g_steal_pointer(&hash);
    if (found == 0) {
        jt_rate_limit_count(call->service->rate_limit, INVALID_SECRETS);
        take_off_list(call->service->lookup_limit, hash);
    }
    return found;
}

void jt_call_count_lookup(const struct jt_call *call)
{
    if (!call->secret_hash)
        return;
    const char *user = call->viewer ? jt_http_header(call->request, JT_ACTING_HEADER) : NULL;
    g_autofree char *label = label_of_secret(call->secret_hash, user);
    jt_rate_limit_count(call->service->rate_limit, label);
}

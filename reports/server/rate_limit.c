#include "reports/server/rate_limit.h"

#include <errno.h>
#include <glib.h>
#include <inttypes.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "lib/base/memory.h"

#define BURST_US ((int64_t)10 * G_USEC_PER_SEC) /* a caller may save up this much of its rate */
enum { RUNNING_MAX = 4, WAITING_MAX = 128, CALLER_LONG_TASKS_MAX = 2, LONG_TASKS_MAX = 4, ADMINS_LONG_TASKS = 2 };

struct jt_caller {
    int64_t paid_until; /* each request moves it on by 1 / rate; it may run ahead of the clock by the burst */
    unsigned requests;  /* running or waiting */
    unsigned long_tasks;
    GAsyncQueue *slots; /* a semaphore: it holds an item for each further request that may run */
};

struct jt_rate_limit {
    int64_t rate, swept_at;
    GMutex mutex;
    GHashTable *callers; /* by label */
    unsigned long_tasks, waiting_max;
    atomic_uint waiting; /* for a slot of their caller's */
};

static void free_caller(void *value)
{
    struct jt_caller *caller = value;
    g_async_queue_unref(caller->slots);
    free(caller);
}

struct jt_rate_limit *jt_rate_limit_new(int64_t rate, unsigned waiting_max)
{
    struct jt_rate_limit *limit = jt_alloc(1, sizeof *limit);
    limit->rate = rate;
    limit->waiting_max = waiting_max;
    limit->callers = g_hash_table_new_full(g_str_hash, g_str_equal, free, free_caller);
    return limit;
}

void jt_rate_limit_free(struct jt_rate_limit *limit)
{
    g_hash_table_destroy(limit->callers);
    free(limit);
}

static gboolean is_idle(void *label, void *value, void *now)
{
    (void)label;
    const struct jt_caller *caller = value;
    return !caller->requests && caller->paid_until <= *(int64_t *)now;
}

static struct jt_caller *find_caller(struct jt_rate_limit *limit, const char *label, int64_t now)
{
    if (now - limit->swept_at > BURST_US) {
        g_hash_table_foreach_remove(limit->callers, is_idle, &now);
        limit->swept_at = now;
    }
    struct jt_caller *caller = g_hash_table_lookup(limit->callers, label);
    if (caller)
        return caller;
    caller = jt_alloc(1, sizeof *caller);
    caller->slots = g_async_queue_new();
    for (int i = 0; i < RUNNING_MAX; i++)
        g_async_queue_push(caller->slots, caller);
    g_hash_table_insert(limit->callers, jt_strdup(label), caller);
    return caller;
}

static int64_t paid_until_with_one_more(const struct jt_rate_limit *limit, const struct jt_caller *caller,
                                        int64_t now)
{
    return MAX(caller->paid_until, now) + G_USEC_PER_SEC / limit->rate;
}

static int check_rate(const struct jt_rate_limit *limit, const struct jt_caller *caller, int64_t now,
                      struct jt_error *err)
{
    if (paid_until_with_one_more(limit, caller, now) <= now + BURST_US)
        return 0;
    return jt_fail(err, EDQUOT, "you are past the limit of %" PRId64 " requests a second", limit->rate);
}

int jt_rate_limit_check(struct jt_rate_limit *limit, const char *label, struct jt_error *err)
{
    G_GNUC_UNUSED g_autoptr(GMutexLocker) lock = g_mutex_locker_new(&limit->mutex);
    const struct jt_caller *caller = g_hash_table_lookup(limit->callers, label);
    return caller ? check_rate(limit, caller, g_get_monotonic_time(), err) : 0;
}

void jt_rate_limit_count(struct jt_rate_limit *limit, const char *label)
{
    G_GNUC_UNUSED g_autoptr(GMutexLocker) lock = g_mutex_locker_new(&limit->mutex);
    int64_t now = g_get_monotonic_time();
    struct jt_caller *caller = find_caller(limit, label, now);
    caller->paid_until = paid_until_with_one_more(limit, caller, now);
}

static struct jt_caller *count_request(struct jt_rate_limit *limit, const char *label, struct jt_error *err)
{
    G_GNUC_UNUSED g_autoptr(GMutexLocker) lock = g_mutex_locker_new(&limit->mutex);
    int64_t now = g_get_monotonic_time();
    struct jt_caller *caller = find_caller(limit, label, now);
    if (check_rate(limit, caller, now, err) < 0)
        return NULL;
    if (caller->requests >= RUNNING_MAX + WAITING_MAX) {
        jt_fail(err, EDQUOT, "%d of your requests are waiting already", WAITING_MAX);
        return NULL;
    }
    caller->paid_until = paid_until_with_one_more(limit, caller, now);
    caller->requests++;
    return caller;
}

struct jt_caller *jt_caller_enter(struct jt_rate_limit *limit, const char *label, int64_t wait_ms,
                                  void (*before_waiting)(void *), void *context, struct jt_error *err)
{
    struct jt_caller *caller = count_request(limit, label, err);
    if (!caller || g_async_queue_try_pop(caller->slots))
        return caller;
    before_waiting(context);
    bool may_wait = limit->waiting++ < limit->waiting_max;
    bool has_slot = may_wait && g_async_queue_timeout_pop(caller->slots, (guint64)wait_ms * 1000);
    limit->waiting--;
    if (has_slot)
        return caller;
    G_GNUC_UNUSED g_autoptr(GMutexLocker) lock = g_mutex_locker_new(&limit->mutex);
    caller->requests--;
    jt_fail(err, EDQUOT, "%d of your requests are still being answered", RUNNING_MAX);
    return NULL;
}

int jt_caller_begin_long(struct jt_rate_limit *limit, struct jt_caller *caller, bool is_admin, struct jt_error *err)
{
    unsigned most = is_admin ? LONG_TASKS_MAX + ADMINS_LONG_TASKS : LONG_TASKS_MAX;
    G_GNUC_UNUSED g_autoptr(GMutexLocker) lock = g_mutex_locker_new(&limit->mutex);
    if (caller->long_tasks == CALLER_LONG_TASKS_MAX || limit->long_tasks >= most)
        return jt_fail(err, EDQUOT, "at most %u exports or audits run at once, and %d for one caller", most,
                       CALLER_LONG_TASKS_MAX);
    caller->long_tasks++;
    limit->long_tasks++;
    return 0;
}

void jt_caller_leave(struct jt_rate_limit *limit, struct jt_caller *caller, bool was_long)
{
    g_async_queue_push(caller->slots, caller);
    G_GNUC_UNUSED g_autoptr(GMutexLocker) lock = g_mutex_locker_new(&limit->mutex);
    caller->requests--;
    if (was_long) {
        caller->long_tasks--;
        limit->long_tasks--;
    }
}

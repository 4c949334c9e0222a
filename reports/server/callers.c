#include "reports/server/callers.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

#include "lib/base/memory.h"
#include "lib/db/turns.h"

#define BURST_US ((int64_t)JT_BURST_SECONDS * G_USEC_PER_SEC)

struct jt_caller {
    int64_t paid_until; /* each request moves it on by 1 / rate; it may run ahead of the clock by the burst */
    unsigned present, long_tasks;
    struct jt_turns turns;
};

struct jt_callers {
    int64_t rate, swept_at;
    GMutex mutex;
    GHashTable *by_label;
    unsigned long_tasks;
};

struct jt_callers *jt_callers_new(int64_t rate)
{
    struct jt_callers *callers = jt_alloc(1, sizeof *callers);
    *callers = (struct jt_callers){ rate, .by_label = g_hash_table_new_full(g_str_hash, g_str_equal, free, free) };
    return callers;
}

void jt_callers_free(struct jt_callers *callers)
{
    g_hash_table_destroy(callers->by_label);
    free(callers);
}

static gboolean is_as_new(void *label, void *value, void *now)
{
    (void)label;
    const struct jt_caller *caller = value;
    return !caller->present && caller->paid_until <= *(int64_t *)now;
}

static struct jt_caller *count_in(struct jt_callers *callers, const char *label, struct jt_error *err)
{
    int64_t now = g_get_monotonic_time();
    if (now - callers->swept_at > BURST_US) {
        g_hash_table_foreach_remove(callers->by_label, is_as_new, &now);
        callers->swept_at = now;
    }
    struct jt_caller *caller = g_hash_table_lookup(callers->by_label, label);
    if (!caller) {
        caller = jt_alloc(1, sizeof *caller);
        caller->turns.free = JT_CALLER_AT_WORK;
        g_hash_table_insert(callers->by_label, jt_strdup(label), caller);
    }
    int64_t paid_until = MAX(caller->paid_until, now) + G_USEC_PER_SEC / callers->rate;
    if (paid_until > now + BURST_US) {
        jt_fail(err, EDQUOT, "you are past the limit of %" PRId64 " requests a second", callers->rate);
    } else if (caller->present >= JT_CALLER_AT_WORK + JT_CALLER_WAITING) {
        jt_fail(err, EDQUOT, "%d of your requests are waiting already", JT_CALLER_WAITING);
    } else {
        caller->paid_until = paid_until;
        caller->present++;
        return caller;
    }
    return NULL;
}

struct jt_caller *jt_caller_enter(struct jt_callers *callers, const char *label, int64_t wait_ms,
                                  void (*before_waiting)(void *), void *context, struct jt_error *err)
{
    g_mutex_lock(&callers->mutex);
    struct jt_caller *caller = count_in(callers, label, err);
    if (caller && !caller->turns.free)
        before_waiting(context);
    if (caller && !jt_turns_take(&caller->turns, &callers->mutex, wait_ms)) {
        caller->present--;
        caller = NULL;
        jt_fail(err, EDQUOT, "%d of your requests are still being answered", JT_CALLER_AT_WORK);
    }
    g_mutex_unlock(&callers->mutex);
    return caller;
}

int jt_caller_begin_long(struct jt_callers *callers, struct jt_caller *caller, struct jt_error *err)
{
    g_mutex_lock(&callers->mutex);
    bool room = caller->long_tasks < JT_CALLER_LONG_TASKS && callers->long_tasks < JT_LONG_TASKS;
    caller->long_tasks += room;
    callers->long_tasks += room;
    g_mutex_unlock(&callers->mutex);
    if (room)
        return 0;
    return jt_fail(err, EDQUOT, "at most %d exports or audits run at once, and %d for one caller", JT_LONG_TASKS,
                   JT_CALLER_LONG_TASKS);
}

void jt_caller_leave(struct jt_callers *callers, struct jt_caller *caller, bool was_long)
{
    g_mutex_lock(&callers->mutex);
    caller->present--;
    caller->long_tasks -= was_long;
    callers->long_tasks -= was_long;
    jt_turns_give(&caller->turns);
    g_mutex_unlock(&callers->mutex);
}

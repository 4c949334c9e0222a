#include "reports/server/pace.h"

#include <glib.h>
#include <stdlib.h>

#include "lib/base/memory.h"

struct waiter {
    GCond called;
    uint64_t ticket;
};

struct jt_pace {
    GMutex mutex;
    GQueue waiters;
    uint64_t tickets;
    size_t count;
    struct place {
        uint64_t ticket;
        int64_t free_at;
    } places[];
};

struct jt_pace *jt_pace_new(size_t places)
{
    struct jt_pace *pace = jt_alloc(1, sizeof *pace + places * sizeof *pace->places);
    pace->count = places;
    return pace;
}

void jt_pace_free(struct jt_pace *pace)
{
    free(pace);
}

static void call_waiters(struct jt_pace *pace)
{
    int64_t now = g_get_monotonic_time();
    for (size_t i = 0; i < pace->count && pace->waiters.length; i++) {
        if (pace->places[i].free_at > now)
            continue;
        struct waiter *next = g_queue_pop_head(&pace->waiters);
        next->ticket = ++pace->tickets;
        pace->places[i] = (struct place){ next->ticket, now + JT_PACE_US };
        g_cond_signal(&next->called);
    }
}

uint64_t jt_pace_enter(struct jt_pace *pace)
{
    struct waiter self = { 0 };
    g_cond_init(&self.called);
    g_mutex_lock(&pace->mutex);
    /* It wakes by itself only when its turn would have come even if all before it were slow. */
    int64_t look_at = g_get_monotonic_time() + (int64_t)(pace->waiters.length / pace->count + 1) * JT_PACE_US;
    g_queue_push_tail(&pace->waiters, &self);
    for (call_waiters(pace); !self.ticket; call_waiters(pace))
        if (!g_cond_wait_until(&self.called, &pace->mutex, look_at))
            look_at += JT_PACE_US;
    g_mutex_unlock(&pace->mutex);
    g_cond_clear(&self.called);
    return self.ticket;
}

void jt_pace_leave(struct jt_pace *pace, uint64_t ticket)
{
    g_mutex_lock(&pace->mutex);
    for (size_t i = 0; i < pace->count; i++)
        if (pace->places[i].ticket == ticket)
            pace->places[i].free_at = 0;
    call_waiters(pace);
    g_mutex_unlock(&pace->mutex);
}

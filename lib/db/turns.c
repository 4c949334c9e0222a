#include "lib/db/turns.h"

struct waiter {
    GCond cond;
    bool called;
};

bool jt_turns_take(struct jt_turns *turns, GMutex *mutex, int64_t wait_ms)
{
    if (turns->free) {
        turns->free--;
        return true;
    }
    struct waiter waiter = { 0 };
    int64_t deadline = g_get_monotonic_time() + wait_ms * 1000;
    g_cond_init(&waiter.cond);
    g_queue_push_tail(&turns->queue, &waiter);
    while (!waiter.called && g_cond_wait_until(&waiter.cond, mutex, deadline))
        ;
    if (!waiter.called)
        g_queue_remove(&turns->queue, &waiter);
    g_cond_clear(&waiter.cond);
    return waiter.called;
}

void jt_turns_give(struct jt_turns *turns)
{
    struct waiter *next = g_queue_pop_head(&turns->queue);
    if (!next) {
        turns->free++;
        return;
    }
    next->called = true;
    g_cond_signal(&next->cond);
}

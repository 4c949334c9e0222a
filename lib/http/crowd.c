#include "lib/http/crowd.h"

#include <stdlib.h>
#include <sys/socket.h>

#include "lib/base/memory.h"

#define GRACE_US G_USEC_PER_SEC /* in which a client that is not slow has had its say */

struct jt_guest {
    GList link;
    int fd;
    int64_t since;
    enum { SERVED, WAITING, GONE } state;
    bool surplus;
};

static void set_state(struct jt_crowd *crowd, struct jt_guest *guest, int state)
{
    if (guest->state == GONE)
        return;
    if (guest->state == WAITING)
        g_queue_unlink(&crowd->waiting, &guest->link);
    guest->state = state;
    guest->since = g_get_monotonic_time();
    crowd->count -= state == GONE;
    if (state == WAITING)
        g_queue_push_tail_link(&crowd->waiting, &guest->link);
}

static void make_room(struct jt_crowd *crowd)
{
    for (struct jt_guest *oldest; crowd->count > crowd->limit && (oldest = g_queue_peek_head(&crowd->waiting));) {
        if (g_get_monotonic_time() - oldest->since < GRACE_US && crowd->count <= crowd->limit + JT_CROWD_SLACK / 2)
            return;
        shutdown(oldest->fd, SHUT_RDWR);
        set_state(crowd, oldest, GONE);
    }
}

struct jt_guest *jt_crowd_enter(struct jt_crowd *crowd, int fd)
{
    struct jt_guest *guest = jt_alloc(1, sizeof *guest);
    *guest = (struct jt_guest){ .link.data = guest, .fd = fd };
    g_mutex_lock(&crowd->mutex);
    crowd->count++;
    make_room(crowd);
    guest->surplus = crowd->count > crowd->limit;
    set_state(crowd, guest, WAITING);
    g_mutex_unlock(&crowd->mutex);
    return guest;
}

void jt_crowd_leave(struct jt_crowd *crowd, struct jt_guest *guest)
{
    g_mutex_lock(&crowd->mutex);
    set_state(crowd, guest, GONE);
    g_mutex_unlock(&crowd->mutex);
    free(guest);
}

bool jt_crowd_serve(struct jt_crowd *crowd, struct jt_guest *guest)
{
    g_mutex_lock(&crowd->mutex);
    guest->surplus &= crowd->count > crowd->limit;
    bool room = !guest->surplus;
    set_state(crowd, guest, SERVED);
    g_mutex_unlock(&crowd->mutex);
    return room;
}

void jt_crowd_await(struct jt_crowd *crowd, struct jt_guest *guest)
{
    g_mutex_lock(&crowd->mutex);
    set_state(crowd, guest, WAITING);
    g_mutex_unlock(&crowd->mutex);
}

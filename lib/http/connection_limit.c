#include "lib/http/connection_limit.h"

#include <glib.h>
#include <stdlib.h>
#include <sys/socket.h>

#include "lib/base/memory.h"

#define GRACE_US G_USEC_PER_SEC /* a prompt client sends its request within this time */

enum state { BUSY, IDLE, CLOSED };

struct jt_connection_limit {
    unsigned most, count;
    GMutex mutex;
    GQueue idle; /* the longest idle first */
};

struct jt_client {
    struct jt_connection_limit *limit;
    GList link;
    int fd;
    enum state state;
    int64_t since;
    bool past_limit;
};

struct jt_connection_limit *jt_connection_limit_new(unsigned most)
{
    struct jt_connection_limit *limit = jt_alloc(1, sizeof *limit);
    limit->most = most;
    return limit;
}

static void set_state(struct jt_client *client, enum state state)
{
    if (client->state == CLOSED)
        return;
    if (client->state == IDLE)
        g_queue_unlink(&client->limit->idle, &client->link);
    client->state = state;
    client->since = g_get_monotonic_time();
    if (state == CLOSED)
        client->limit->count--;
    if (state == IDLE)
        g_queue_push_tail_link(&client->limit->idle, &client->link);
}

static void evict_idle_clients(struct jt_connection_limit *limit)
{
    while (limit->count > limit->most && limit->idle.length) {
        struct jt_client *oldest = g_queue_peek_head(&limit->idle);
        bool in_grace = g_get_monotonic_time() - oldest->since < GRACE_US;
        if (in_grace && limit->count <= limit->most + JT_CONNECTION_SLACK / 2)
            return;
        shutdown(oldest->fd, SHUT_RDWR);
        set_state(oldest, CLOSED);
    }
}

struct jt_client *jt_client_add(struct jt_connection_limit *limit, int fd)
{
    struct jt_client *client = jt_alloc(1, sizeof *client);
    *client = (struct jt_client){ .limit = limit, .link.data = client, .fd = fd };
    G_GNUC_UNUSED g_autoptr(GMutexLocker) lock = g_mutex_locker_new(&limit->mutex);
    limit->count++;
    evict_idle_clients(limit);
    client->past_limit = limit->count > limit->most;
    set_state(client, IDLE);
    return client;
}

void jt_client_remove(struct jt_client *client)
{
    G_GNUC_UNUSED g_autoptr(GMutexLocker) lock = g_mutex_locker_new(&client->limit->mutex);
    set_state(client, CLOSED);
    free(client);
}

bool jt_client_mark_busy(struct jt_client *client)
{
    G_GNUC_UNUSED g_autoptr(GMutexLocker) lock = g_mutex_locker_new(&client->limit->mutex);
    if (client->limit->count <= client->limit->most)
        client->past_limit = false;
    set_state(client, BUSY);
    return !client->past_limit;
}

void jt_client_mark_idle(struct jt_client *client)
{
    G_GNUC_UNUSED g_autoptr(GMutexLocker) lock = g_mutex_locker_new(&client->limit->mutex);
    set_state(client, IDLE);
}

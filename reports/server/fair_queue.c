#include "reports/server/fair_queue.h"

#include "lib/base/memory.h"

/* Use is kept as a debt of time, which the clock pays off. A turn that is not brief adds a multiple of its length.
 */
#define BRIEF_US (30 * G_TIME_SPAN_MILLISECOND)
#define DEBT_FACTOR 100
#define HEAVY_DEBT_US (50 * G_TIME_SPAN_SECOND) /* half a second of use */
#define DEBT_MAX_US (5 * G_TIME_SPAN_MINUTE)

struct jt_fair_queue {
    unsigned places[JT_LOAD_LONG + 1];
    GMutex mutex;
    GQueue running, waiting; /* of struct jt_turn, the earliest first */
    GHashTable *paid_at;     /* for each caller, when its debt will be paid */
    int64_t swept_at;
    bool is_closed;
};

struct jt_fair_queue *jt_fair_queue_new(unsigned ordinary_places, unsigned heavy_places, unsigned long_places)
{
    struct jt_fair_queue *queue = jt_alloc(1, sizeof *queue);
    queue->places[JT_LOAD_ORDINARY] = ordinary_places;
    queue->places[JT_LOAD_HEAVY] = heavy_places;
    queue->places[JT_LOAD_LONG] = long_places;
    queue->paid_at = g_hash_table_new_full(g_str_hash, g_str_equal, free, free);
    return queue;
}

void jt_fair_queue_close(struct jt_fair_queue *queue)
{
    G_GNUC_UNUSED g_autoptr(GMutexLocker) lock = g_mutex_locker_new(&queue->mutex);
    queue->is_closed = true;
    for (const GList *link = queue->waiting.head; link; link = link->next)
        g_cond_signal(((struct jt_turn *)link->data)->wake);
}

void jt_fair_queue_free(struct jt_fair_queue *queue)
{
    g_hash_table_destroy(queue->paid_at);
    free(queue);
}

static int64_t debt_of(const struct jt_fair_queue *queue, const struct jt_turn *turn, int64_t now)
{
    const int64_t *paid_at = g_hash_table_lookup(queue->paid_at, turn->caller);
    return paid_at ? MAX(*paid_at - now, 0) : 0;
}

static gboolean is_paid(void *caller, void *paid_at, void *now)
{
    (void)caller;
    return *(int64_t *)paid_at <= *(int64_t *)now;
}

static void charge(struct jt_fair_queue *queue, const struct jt_turn *turn, int64_t now)
{
    int64_t length = now - turn->began;
    if (length <= BRIEF_US || turn->place == JT_LOAD_LONG)
        return;
    if (now - queue->swept_at > DEBT_MAX_US) {
        g_hash_table_foreach_remove(queue->paid_at, is_paid, &now);
        queue->swept_at = now;
    }
    int64_t *paid_at = jt_alloc(1, sizeof *paid_at);
    *paid_at = now + MIN(debt_of(queue, turn, now) + DEBT_FACTOR * length, DEBT_MAX_US);
    g_hash_table_replace(queue->paid_at, jt_strdup(turn->caller), paid_at);
}

static enum jt_load place_needed(const struct jt_fair_queue *queue, const struct jt_turn *turn, int64_t debt)
{
    if (turn->wanted == JT_LOAD_LONG)
        return JT_LOAD_LONG;
    if (debt >= HEAVY_DEBT_US)
        return JT_LOAD_HEAVY;
    for (const GList *link = queue->running.head; link; link = link->next) {
        const struct jt_turn *other = link->data;
        if (other->place == JT_LOAD_ORDINARY && g_str_equal(other->caller, turn->caller))
            return JT_LOAD_HEAVY;
    }
    return turn->wanted;
}

static bool has_room(const struct jt_fair_queue *queue, const struct jt_turn *turn, enum jt_load place)
{
    unsigned taken = 0, by_admins = 0;
    for (const GList *link = queue->running.head; link; link = link->next) {
        const struct jt_turn *other = link->data;
        taken += other->place == place;
        by_admins += other->place == place && other->is_admin;
    }
    return taken < queue->places[place] || (turn->is_admin && !by_admins);
}

/* Gives a place to the waiting turn with the least debt for which there is room. Returns whether there was one. */
static bool start_next(struct jt_fair_queue *queue, int64_t now)
{
    struct jt_turn *next = NULL;
    enum jt_load next_place = JT_LOAD_QUICK;
    int64_t least = INT64_MAX;
    for (const GList *link = queue->waiting.head; link; link = link->next) {
        struct jt_turn *turn = link->data;
        int64_t debt = turn->wanted == JT_LOAD_LONG ? 0 : debt_of(queue, turn, now);
        enum jt_load place = place_needed(queue, turn, debt);
        if (debt < least && has_room(queue, turn, place)) {
            next = turn;
            next_place = place;
            least = debt;
        }
    }
    if (!next)
        return false;
    g_queue_remove(&queue->waiting, next);
    g_queue_push_tail(&queue->running, next);
    next->place = next_place;
    next->began = now;
    g_cond_signal(next->wake);
    return true;
}

/* Frees the turn's place, if it has one, and fills the places that are free. */
static void give_way(struct jt_fair_queue *queue, struct jt_turn *turn)
{
    int64_t now = g_get_monotonic_time();
    if (g_queue_remove(&queue->running, turn))
        charge(queue, turn, now);
    turn->place = JT_LOAD_QUICK;
    while (start_next(queue, now))
        ;
}

bool jt_turn_take(struct jt_fair_queue *queue, struct jt_turn *turn, enum jt_load load, int64_t wait_ms)
{
    if (load <= turn->place)
        return true;
    int64_t deadline = g_get_monotonic_time() + wait_ms * G_TIME_SPAN_MILLISECOND;
    G_GNUC_UNUSED g_autoptr(GMutexLocker) lock = g_mutex_locker_new(&queue->mutex);
    if (!wait_ms && turn->place && !has_room(queue, turn, load))
        return false;
    GCond wake;
    g_cond_init(&wake);
    turn->wanted = load;
    turn->wake = &wake;
    g_queue_push_tail(&queue->waiting, turn);
    give_way(queue, turn);
    while (!turn->place && !queue->is_closed && g_get_monotonic_time() < deadline)
        g_cond_wait_until(&wake, &queue->mutex, deadline);
    g_queue_remove(&queue->waiting, turn);
    turn->wake = NULL;
    g_cond_clear(&wake);
    return turn->place != JT_LOAD_QUICK;
}

void jt_turn_end(struct jt_fair_queue *queue, struct jt_turn *turn)
{
    if (!turn->place)
        return;
    G_GNUC_UNUSED g_autoptr(GMutexLocker) lock = g_mutex_locker_new(&queue->mutex);
    give_way(queue, turn);
}

#include "tests/fleet/queue.h"

#include <stdbool.h>

#include "lib/base/memory.h"

static bool is_before(struct jt_turn a, struct jt_turn b)
{
    return a.at != b.at ? a.at < b.at : a.who < b.who;
}

void jt_queue_push(struct jt_queue *queue, int64_t at, unsigned who)
{
    struct jt_turn turn = { at, who };
    if (queue->count == queue->room)
        (void)JT_PUSH(queue->items, queue->room);
    size_t place = queue->count++;
    for (; place && is_before(turn, queue->items[(place - 1) / 2]); place = (place - 1) / 2)
        queue->items[place] = queue->items[(place - 1) / 2];
    queue->items[place] = turn;
}

struct jt_turn jt_queue_pop(struct jt_queue *queue)
{
    struct jt_turn first = queue->items[0], last = queue->items[--queue->count];
    size_t place = 0;
    for (size_t child; (child = 2 * place + 1) < queue->count; place = child) {
        child += child + 1 < queue->count && is_before(queue->items[child + 1], queue->items[child]);
        if (!is_before(queue->items[child], last))
            break;
        queue->items[place] = queue->items[child];
    }
    queue->items[place] = last;
    return first;
}

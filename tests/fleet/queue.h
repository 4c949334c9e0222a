/* queue.h: whose turn is next, as a binary heap. Starts as { 0 }; the owner frees `items`. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct jt_turn {
    int64_t at;
    unsigned who;
};

struct jt_queue {
    struct jt_turn *items; /* the earliest is first */
    size_t count, room;
};

void jt_queue_push(struct jt_queue *queue, int64_t at, unsigned who);
struct jt_turn jt_queue_pop(struct jt_queue *queue);

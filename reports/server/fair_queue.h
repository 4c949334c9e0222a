/* fair_queue.h: a semaphore for the questions that take time, which leaves processors and database connections to
 * quick ones. The caller who has lately used least goes first, and one further place of each kind is kept for
 * admins. Any thread. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

/* Long tasks share their places in short turns, in the order of asking, and are not charged for them. */
enum jt_load { JT_LOAD_QUICK, JT_LOAD_ORDINARY, JT_LOAD_HEAVY, JT_LOAD_LONG };

/* One request. The caller sets the first two members, and the others start as zero. */
struct jt_turn {
    const char *caller; /* borrowed */
    bool is_admin;
    enum jt_load place; /* the kind that it holds; a quick request holds none */
    enum jt_load wanted;
    int64_t began;
    GCond *wake;
};

struct jt_fair_queue;

struct jt_fair_queue *jt_fair_queue_new(unsigned ordinary_places, unsigned heavy_places, unsigned long_places);
void jt_fair_queue_close(struct jt_fair_queue *queue); /* from now on, nobody waits */
void jt_fair_queue_free(struct jt_fair_queue *queue);

/* Exchanges the turn's place for one that fits the load, and returns whether it got one. A caller needs a heavy
 * place for an ordinary load too while it holds an ordinary place, or if it has lately used much time. A turn
 * that will not wait and finds no room keeps its place, since its query may still be running. */
bool jt_turn_take(struct jt_fair_queue *queue, struct jt_turn *turn, enum jt_load load, int64_t wait_ms);
void jt_turn_end(struct jt_fair_queue *queue, struct jt_turn *turn); /* accepts one without a place */

/* turns.h: a few places, given to threads in the order in which they ask. The caller holds one mutex for all calls.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

/* Starts as { .free = N }. */
struct jt_turns {
    unsigned free;
    GQueue queue;
};

/* Lets go of the mutex while it waits. False if no place came in time. */
bool jt_turns_take(struct jt_turns *turns, GMutex *mutex, int64_t wait_ms);
void jt_turns_give(struct jt_turns *turns);

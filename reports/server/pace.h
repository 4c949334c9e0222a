/* pace.h: lets only a few requests work at once, in order of arrival. Many at once would share the CPUs unevenly,
 * and cost more each. A request that has had JT_PACE_US is taken to be waiting for something, and loses its place
 * without being stopped, so slow ones never hold the others up for long. Any thread. */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum { JT_PACE_US = 20000 };

struct jt_pace *jt_pace_new(size_t places);
void jt_pace_free(struct jt_pace *pace);

/* Waits for a place, and returns the ticket to leave with. */
uint64_t jt_pace_enter(struct jt_pace *pace);
void jt_pace_leave(struct jt_pace *pace, uint64_t ticket);

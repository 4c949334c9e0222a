/* crowd.h: a server's connections. Once they are at the limit, a new one takes the place of the one that has kept
 * us waiting longest, so that idle and slow clients cannot shut others out. Any thread. */
#pragma once

#include <glib.h>
#include <stdbool.h>

/* How many more than the limit the server must accept, to have someone to make room for or to refuse. */
enum { JT_CROWD_SLACK = 64 };

/* Starts as { .limit = N }. */
struct jt_crowd {
    unsigned limit, count;
    GMutex mutex;
    GQueue waiting;
};

struct jt_guest *jt_crowd_enter(struct jt_crowd *crowd, int fd);
void jt_crowd_leave(struct jt_crowd *crowd, struct jt_guest *guest); /* before its socket is closed */
/* Makes the guest safe from eviction. False if there is no room for it, and it is to be sent away. */
bool jt_crowd_serve(struct jt_crowd *crowd, struct jt_guest *guest);
/* It is the client's turn again, to read or to ask. */
void jt_crowd_await(struct jt_crowd *crowd, struct jt_guest *guest);

/* connection_limit.h: a limit on a server's connections. At the limit, a new connection takes the place of the one
 * that has been idle longest, so that idle and slow clients cannot shut others out. Any thread. */
#pragma once

#include <stdbool.h>

/* The server must accept this many connections past the limit, in order to make room for them or refuse them. */
enum { JT_CONNECTION_SLACK = 64 };

struct jt_connection_limit;
struct jt_client;

struct jt_connection_limit *jt_connection_limit_new(unsigned most); /* the caller ends it with free */

struct jt_client *jt_client_add(struct jt_connection_limit *limit, int fd);
void jt_client_remove(struct jt_client *client); /* before its socket is closed */
/* A busy client is never evicted. Returns false if there is no room for it within the limit. */
bool jt_client_mark_busy(struct jt_client *client);
/* The server is waiting for the client to read a reply or to send a request. */
void jt_client_mark_idle(struct jt_client *client);

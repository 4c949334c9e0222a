/* call.h: running a route's handler within the server's means. route.h has what the handler can do with its call.
 */
#pragma once

#include "reports/server/route.h"

bool jt_call_prefers(const struct jt_call *call, const char *preference); /* by its Prefer header */

/* Waits for the call's turn and runs its handler. A handler that reads more than its place allows is stopped, and
 * is run again in a larger one. Unless the reply is a stream, it then needs no database and little memory. */
int jt_call_handle(struct jt_call *call, struct jt_error *err);
/* Gives back the call's connection to the database, if it has one. */
void jt_call_release_db(void *call);

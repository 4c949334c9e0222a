/* session.h: gets connection.c a session of its own, on the primary if there is one. */
#pragma once

#include <libpq-fe.h>
#include <stdbool.h>

#include "lib/base/error.h"

struct jt_db_session {
    PGconn *conn;
    bool read_only;
};

/* A read-only server is taken only if the URI leads to no other, or asks for one. The caller finishes conn even on
 * failure. errnum is then ECONNREFUSED, or ENOTSUP for a pooler that shares sessions among its clients. */
int jt_db_session_open(struct jt_db_session *session, const char *uri, struct jt_error *err);

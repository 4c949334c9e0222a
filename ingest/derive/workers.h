/* workers.h: works through a long list in the database on several connections, so that this program and the server
 * can use a core each. */
#pragma once

#include "lib/db/connection.h"
#include "lib/program/settings.h"

struct jt_work {
    void *(*start)(const void *context); /* gives a worker its own state */
    /* Does one batch in a transaction of its own. Returns how many job keys it had, which is 0 at the end, or -1.
     */
    int (*step)(void *state, const void *context, struct jt_db *db, struct jt_error *err);
    void (*end)(void *state);
    const void *context;
    const char *count_left; /* SQL that gives about how many job keys the list still has */
};

/* A short list takes only db, as does any list if the server allows no more connections. Call jt_tidy afterwards.
 */
int jt_work_through(const struct jt_work *work, struct jt_db *db, const struct jt_settings *settings,
                    struct jt_error *err);

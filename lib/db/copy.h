/* copy.h: writes many structs into a table at once, through binary COPY. */
#pragma once

#include "lib/db/connection.h"

typedef struct jt_copy jt_copy;

/* Each of the table's columns is filled from the first field of its name in `pieces`; the others get their
 * defaults. The result does not refer to db, and serves any connection. NULL on failure. */
struct jt_copy *jt_copy_open(struct jt_db *db, const char *table, const struct jt_piece *pieces,
                             struct jt_error *err);
void jt_copy_close(struct jt_copy *copy); /* accepts NULL */
G_DEFINE_AUTOPTR_CLEANUP_FUNC(jt_copy, jt_copy_close)

void jt_copy_add(struct jt_copy *copy, const void *row); /* buffers the row */
void jt_copy_discard(struct jt_copy *copy);
/* Sends the buffered rows, if any. The buffer is empty afterwards, after a failure too. */
int jt_copy_send(struct jt_copy *copy, struct jt_db *db, struct jt_error *err);

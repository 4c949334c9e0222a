/* copy.h: structs into a table through binary COPY. */
#pragma once

#include "lib/base/fields.h"
#include "lib/db/connection.h"

struct jt_copy;

/* Fills each of the table's columns from the first field of its name in `pieces`; the others get their defaults.
 * Keeps no hold on db. NULL on failure. */
struct jt_copy *jt_copy_open(struct jt_db *db, const char *table, const struct jt_piece *pieces,
                             struct jt_error *err);
void jt_copy_close(struct jt_copy *copy); /* accepts NULL */

void jt_copy_add(struct jt_copy *copy, const void *row); /* only gathers */
void jt_copy_discard(struct jt_copy *copy);
/* Sends the gathered rows, if any, and forgets them whatever comes of it. */
int jt_copy_send(struct jt_copy *copy, struct jt_db *db, struct jt_error *err);

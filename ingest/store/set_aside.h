/* set_aside.h: the table of input that could not be used. A row's id is the start of its digest.
 * Its kind is one of:
 *   records    from a node, or from `jobtally run`
 *   sacct      a row of ingest's own call
 *   scheduler  a whole record of a file or a topic, with the way to read it
 *   conflict   a scheduler's record that conflicts with a stored one, as a line of an export
 *   export     what looks like a line of an export
 *   fragment   other text of a file, which cannot be trusted alone
 *   withheld   only a place, and mostly a hash */
#pragma once

#include "lib/db/connection.h"

/* Some bad input must not be kept, because it is too large or may hold a job's script or environment. This note,
 * with its hash and its place, is stored instead. The caller frees it. */
char *jt_withheld_note(const void *bytes, size_t size, const char *place);

/* { "total", "records": [ { "id", "digest", "stored", "kind", "place", "owner", "reason", "bytes" } ] }, oldest
 * first; all for an unknown limit. NULL on failure. */
json_t *jt_set_aside_list(struct jt_db *db, int64_t limit, struct jt_error *err);
/* One of those rows, or NULL. Fails with ENOENT unless the id, or its start, names exactly one. */
json_t *jt_set_aside_find(struct jt_db *db, const char *id, struct jt_error *err);

/* Adds the row's content. Fails with ENOENT if it has gone. */
int jt_set_aside_content(struct jt_db *db, const json_t *row, struct jt_buffer *content, struct jt_error *err);

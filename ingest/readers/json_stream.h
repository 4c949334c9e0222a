/* json_stream.h: the items of a large JSON file, one at a time, in the memory of the largest. The file may hold
 * several documents one after another, and text between them. */
#pragma once

#include "ingest/readers/reader.h"

/* key is the item's name if its container is an object, and otherwise NULL. Everything is borrowed.
 * Every number is a real, since schedulers print some that no integer holds. */
typedef int jt_json_item_handler(struct jt_reading *reading, const char *key, const json_t *item, int64_t line,
                                 void *context, struct jt_error *err);

/* Calls handler for each item of each top-level object's member `container`, an array or an object. With a NULL
 * container, the items are the top-level objects themselves. An item that is not JSON is set aside, without its
 * text. Fails if the file is cut short. */
int jt_json_stream(struct jt_reading *reading, const char *container, jt_json_item_handler *handler, void *context,
                   struct jt_error *err);

/* The same for several containers at once. A row without a handler ends the table. */
struct jt_json_container {
    const char *name;
    jt_json_item_handler *handler;
};
int jt_json_stream_several(struct jt_reading *reading, const struct jt_json_container containers[], void *context,
                           struct jt_error *err);

/* Whether the file is JSON, perhaps below a prompt or title, and its first object has this member in the head. */
bool jt_json_head_has(const struct jt_reading *reading, const char *member);

/* The member at a path such as "time.total.seconds", or NULL. Accepts NULL. */
const json_t *jt_json_member(const json_t *item, const char *path);
/* A whole number as Slurm writes it: plain, or as {set, infinite, number}. Unknown for anything else, for
 * negative numbers, and for Slurm's marks of "unset" and "infinite". */
int64_t jt_json_slurm_count(const json_t *item, const char *path);
/* "" unless there is a string. Borrowed. */
const char *jt_json_text_at(const json_t *item, const char *path);
/* The caller's copy; NULL in place of "". */
char *jt_json_copy_at(const json_t *item, const char *path);

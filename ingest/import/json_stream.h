/* json_stream.h: the items of a large JSON file, one at a time, in the memory of the largest. The file may hold
 * several documents one after another, and text between them. */
#pragma once

#include "ingest/import/reader.h"

/* key is the item's name if its container is an object, and otherwise NULL. Everything is borrowed.
 * Every number is a real, since schedulers print some that no integer holds. */
typedef int jt_json_item_handler(struct jt_reading *reading, const char *key, const json_t *item, int64_t line,
                                 void *context, struct jt_error *err);

/* Calls handler for each item of each top-level object's member `container`, an array or an object. With a NULL
 * container, the items are the top-level objects themselves. An item that is not JSON is set aside, without its
 * text. Fails if the file is cut short. */
int jt_json_stream(struct jt_reading *reading, const char *container, jt_json_item_handler *handler, void *context,
                   struct jt_error *err);

/* json_stream.h: the items of a large JSON file, one at a time, in the memory of the largest. The file may hold
 * several documents one after another, and text between them. */
#pragma once

#include "ingest/readers/reader.h"
#include "lib/base/json.h"

struct jt_json_item {
    const char *key;     /* its name if its container is an object, and otherwise NULL */
    const json_t *value; /* every number is a real, since schedulers print some that no integer holds */
    int64_t line;
    void *context; /* as given to jt_json_stream */
};
typedef int jt_json_item_handler(struct jt_reading *reading, const struct jt_json_item *item, struct jt_error *err);

/* An array or object that is a member of each top-level object. Without a name, the items are the top-level objects
 * themselves. A row without a handler ends the table. */
struct jt_json_container {
    const char *name;
    jt_json_item_handler *handler;
    /* An item may have one array that is too long to hold. Its objects go to take_element one by one, before the
     * item's handler is called, and the item then lacks them. The element is NULL when a new item begins. */
    const char *long_array;
    void (*take_element)(void *context, const json_t *element);
    /* In the first row only: it may change each whole line of the file, which ends in a newline, before it is read.
     */
    void (*mend_line)(void *context, struct jt_buffer *line);
};
/* Calls the handler for each item. One that is not JSON, or is too large, is set aside without its text. Fails if
 * the file is cut short. */
int jt_json_stream(struct jt_reading *reading, const struct jt_json_container containers[], void *context,
                   struct jt_error *err);

/* Whether the file is JSON, perhaps below a prompt or title, and its first object has this member in the head. */
bool jt_json_head_has(const struct jt_reading *reading, const char *member);

/* A whole number as Slurm writes it: plain, or as {set, infinite, number}. Unknown for anything else, for
 * negative numbers, and for Slurm's marks of "unset" and "infinite". */
int64_t jt_json_slurm_count(const json_t *item, const char *path);
/* "" unless there is a string. Borrowed. */
const char *jt_json_string_at(const json_t *item, const char *path);
/* The caller's copy; NULL in place of "". */
char *jt_json_copy_at(const json_t *item, const char *path);
/* An id such as 123_4, for the caller to free; NULL if the job is no such part of another. */
char *jt_json_part_id(const json_t *job, const char *parent_path, char separator, const char *index_path);

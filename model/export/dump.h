/* dump.h: what the writer and the reader of JSON Lines exports agree on. docs/export.md gives the lines. */
#pragma once

#include <stdbool.h>

#define JT_DUMP_MARK "jobtally_export" /* the first line's first key, whose value is the version */
enum { JT_DUMP_VERSION = 1 };

/* An append-only table whose rows travel as they are, numbers and dates of entry included. */
struct jt_history {
    const char *type; /* of its lines; NULL ends the list */
    const char *table, *key;
    bool rising; /* a later row always has a higher key */
};
/* In an order in which they can be restored. */
extern const struct jt_history jt_histories[];

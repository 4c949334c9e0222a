/* json_writer.h: a document as the commands and the API give it. The text is what jansson would print, but lazy
 * lists are filled in, the text can be passed on in pieces, and it takes a fraction of the time.
 *
 * It is ASCII only, because C1 controls and direction marks must not reach a terminal. */
#pragma once

#include <stdbool.h>

#include "lib/base/buffer.h"
#include "lib/base/error.h"
#include "lib/base/lazy_lists.h"

enum { JT_JSON_PIECE = 128 << 10 }; /* bytes */

struct jt_json_output {
    struct jt_buffer *out;
    struct jt_lazy_lists *lazy; /* may be NULL */
    bool is_exact; /* one line, and numbers with 17 digits in place of 15, so that they read back unchanged */
    /* Takes the text out of `out` whenever that has JT_JSON_PIECE bytes. The last bytes stay. May be NULL. */
    int (*drain)(void *context, struct jt_buffer *out, struct jt_error *err);
    void *context;
};

/* Appends the document to output.out. Only the drain can fail. */
int jt_json_write(const json_t *document, struct jt_json_output output, struct jt_error *err);

/* The form in which the database keeps JSON: that of json_dumps with JSON_COMPACT, in UTF-8. Stored digests are of
 * this text, so it must never change. */
char *jt_json_stored(const json_t *json);
/* Single values in that form, for a caller that has no tree. */
void jt_json_add_stored_text(struct jt_buffer *out, const char *text);
void jt_json_add_integer(struct jt_buffer *out, json_int_t value);

/* input.h: a file as a stream of lines, in constant memory. It undoes gzip, the encoding (see encoding.h), a byte
 * order mark and CRLF, so no reader has to. The text is UTF-8, but may have stray bytes. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#include "lib/base/error.h"

#define JT_LINE_MAX ((size_t)16 << 20)

typedef struct jt_input jt_input;

/* "-" is standard input. The encoding is borrowed. NULL on failure. */
struct jt_input *jt_input_open(const char *path, const char *encoding, struct jt_error *err);
/* Bytes [from, to) of an open file, which it takes over; all of a gzip file. `line` is the number of the first. */
struct jt_input_part {
    int64_t from, to, line;
};
struct jt_input *jt_input_open_part(int fd, const char *name, const char *encoding, struct jt_input_part part,
                                    struct jt_error *err);
/* UTF-8 in memory, which it copies. */
struct jt_input *jt_input_open_bytes(const char *name, const void *bytes, size_t size, struct jt_error *err);
void jt_input_close(struct jt_input *input); /* accepts NULL */
G_DEFINE_AUTOPTR_CLEANUP_FUNC(jt_input, jt_input_close)

const char *jt_input_name(const struct jt_input *input);
/* The start of the file as valid text, for telling the format. Lines end in "\n"; there may be empty ones, and the
 * last may be cut. It holds until the input is closed. */
const char *jt_input_head(const struct jt_input *input);
/* From 0 to 1; negative if the size is not known. */
double jt_input_progress(const struct jt_input *input);

struct jt_line {
    char *text; /* without its ending; the reader may change it, and it holds until the next call */
    int64_t number;
    bool unterminated; /* the file ended within it, so it may be cut short */
    bool too_long;     /* reading failed for this reason, and the text is only the line's start */
};
/* Returns 1, or 0 at the end. Fails for a read error, damaged gzip, or a line over JT_LINE_MAX. */
int jt_input_line(struct jt_input *input, struct jt_line *line, struct jt_error *err);
/* Passes over the rest of the line, however long it is. */
int jt_input_skip_line(struct jt_input *input, struct jt_error *err);
/* Calls `take` for each line, until that fails. */
typedef int jt_line_handler(void *context, const struct jt_line *line, struct jt_error *err);
int jt_input_each_line(struct jt_input *input, jt_line_handler *take, void *context, struct jt_error *err);
/* For formats that have no lines: the next byte, -1 at the end, or -2 with err set. */
int jt_input_byte(struct jt_input *input, struct jt_error *err);
/* Of the next byte. */
int64_t jt_input_line_number(const struct jt_input *input);

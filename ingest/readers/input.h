/* input.h: a file of scheduler records as a stream of UTF-8 lines, in constant memory. It undoes gzip, UTF-16, a
 * byte order mark, CRLF and Latin-1, so no reader has to. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "lib/base/error.h"

#define JT_INPUT_HEAD ((size_t)256 << 10)
#define JT_LINE_MAX ((size_t)16 << 20)

struct jt_input;

/* "-" is standard input. NULL on failure. */
struct jt_input *jt_input_open(const char *path, struct jt_error *err);
/* Bytes [from, to) of an open file, which it takes over; all of a gzip file. `line` is the number of the first. */
struct jt_input *jt_input_open_part(int fd, const char *name, int64_t from, int64_t to, int64_t line,
                                    struct jt_error *err);
/* Of bytes in memory, which it copies. */
struct jt_input *jt_input_open_bytes(const char *name, const void *bytes, size_t size, struct jt_error *err);
void jt_input_close(struct jt_input *input); /* accepts NULL */
const char *jt_input_name(const struct jt_input *input);
/* At least the first 64 KiB as text, for telling the format. Lines end in "\n"; there may be empty ones, and the
 * last may be cut. It holds until the input is closed. */
const char *jt_input_head(const struct jt_input *input);
/* From 0 to 1; negative if the size is not known. */
double jt_input_progress(const struct jt_input *input);

struct jt_line {
    char *text; /* without its ending; the reader may change it, and it holds until the next call */
    int64_t number;
    bool unterminated; /* the file ended within it, so it may be cut short */
};
/* Returns 1, or 0 at the end. Fails for a read error, damaged gzip, or a line over JT_LINE_MAX. */
int jt_input_line(struct jt_input *input, struct jt_line *line, struct jt_error *err);
/* For formats that have no lines: the next byte, -1 at the end, or -2 with err set. The bytes are not checked to
 * be UTF-8. NUL bytes are left out. */
int jt_input_byte(struct jt_input *input, struct jt_error *err);
/* Of the next byte. */
int64_t jt_input_line_number(const struct jt_input *input);

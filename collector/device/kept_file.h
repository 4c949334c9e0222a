/* kept_file.h: a kernel file that is read again and again. It stays open, and is opened anew after an error. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

#include "lib/base/buffer.h"

struct jt_kept_file {
    char *path;
    int fd;
};

struct jt_kept_file jt_kept_file(char *owned_path);
void jt_kept_file_free(struct jt_kept_file *file);

ssize_t jt_kept_file_peek(struct jt_kept_file *file, void *bytes, size_t size); /* one read; -1 with errno */
int64_t jt_kept_file_number(struct jt_kept_file *file);                         /* or unknown, with errno */
int jt_kept_file_text(struct jt_kept_file *file, struct jt_buffer *out);        /* all of it; -1 with errno */

/* Word number `place`, from 0, of the line that starts here. Unknown unless it is a number below 2^63. */
int64_t jt_line_number(const char *line, int place);

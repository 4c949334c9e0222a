/* reply_file.h: a large body in a file without a name, in $TMPDIR or /var/tmp. It takes no memory while a client is
 * slow to read it, and nothing is left behind by a crash. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "lib/base/error.h"

struct jt_reply_file;

struct jt_reply_file *jt_reply_file_new(bool compress, struct jt_error *err); /* NULL on failure */
void jt_reply_file_free(struct jt_reply_file *file);                          /* accepts NULL */
/* The last call must say so. A failure has ENOSPC. */
int jt_reply_file_add(struct jt_reply_file *file, const char *bytes, size_t size, bool last, struct jt_error *err);

/* These are for a finished file. */
bool jt_reply_file_is_gzip(const struct jt_reply_file *file);
const char *jt_reply_file_md5(const struct jt_reply_file *file); /* of what was added, in hexadecimal */
uint64_t jt_reply_file_size(const struct jt_reply_file *file);
ssize_t jt_reply_file_read(const struct jt_reply_file *file, uint64_t position, char *bytes, size_t room);

uint64_t jt_reply_files_size(void); /* of all that the process has */

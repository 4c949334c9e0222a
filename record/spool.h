/* spool.h: a directory of records that wait for delivery. Each file appears whole and never changes; whoever
 * delivers it removes it. So any number of processes and threads may share a spool, and be killed at will. */
#pragma once

#include <stdint.h>
#include <sys/stat.h>

#include "lib/base/buffer.h"
#include "lib/base/error.h"
#include "lib/base/text.h"

#define JT_SPOOL_SUFFIX ".jtr"
#define JT_SPOOL_FILE_MAX ((size_t)256 << 20)

/* On 0 the records survive a power cut. */
int jt_spool_add(int dir, const struct jt_buffer *records, struct jt_error *err);
/* Adds the files' names, oldest first. */
int jt_spool_list(int dir, struct jt_strings *names, struct jt_error *err);
/* Reads a plain file, never through a link. ENOENT means that someone else has delivered it. */
int jt_spool_read(int dir, const char *name, struct jt_buffer *records, uid_t *owner, struct jt_error *err);
/* Up to `most` bytes of it, from an offset. */
int jt_spool_read_part(int dir, const char *name, size_t offset, size_t most, struct jt_buffer *bytes,
                       struct stat *status, struct jt_error *err);
/* Fails as they would if it is not a plain file, or is too large. */
int jt_spool_stat(int dir, const char *name, struct stat *status, struct jt_error *err);
/* As jt_spool_read, but only a file of root or of our own account. */
int jt_spool_read_own(int dir, const char *name, struct jt_buffer *records, struct jt_error *err);
/* What a file of this size takes on disk, in whole blocks; and what all of a spool's files do. */
int64_t jt_spool_on_disk(int64_t size);
int64_t jt_spool_size(int dir);
/* Removes the unfinished files that writers left when they were killed, an hour or more ago. */
void jt_spool_sweep(int dir);
int jt_spool_remove(int dir, const char *name, struct jt_error *err);

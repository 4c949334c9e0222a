/* file.h: whole files and directories. Calls take a directory's descriptor, or AT_FDCWD, as openat does. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

#include "lib/base/buffer.h"
#include "lib/base/error.h"
#include "lib/base/text.h"

/* Append the content to out. They fail with EFBIG beyond limit bytes. */
int jt_file_read(int dir, const char *path, size_t limit, struct jt_buffer *out, struct jt_error *err);
int jt_file_read_fd(int fd, size_t limit, struct jt_buffer *out); /* -1 with errno */
int jt_file_write_fd(int fd, const void *data, size_t size);      /* -1 with errno */

/* Readers see the old file or the whole new one. If durable, that survives a power cut too. */
int jt_file_replace(int dir, const char *name, const void *data, size_t size, bool durable, struct jt_error *err);
/* The same for a file that is rewritten often, and read only while it is not. It is swapped with a hidden spare,
 * since making and removing files is most of the cost. It is not durable. */
int jt_file_swap(int dir, const char *name, const void *data, size_t size, struct jt_error *err);

/* For the kernel's small files: one read into text, with a NUL added. Returns the length, or -1. */
ssize_t jt_file_peek(int dir, const char *path, char *text, size_t size);
/* The same from the start of a file that is kept open; fd may be -1. Returns whether there is any text. */
bool jt_file_peek_again(int fd, char *text, size_t size);
int64_t jt_file_number(int dir, const char *path); /* JT_UNKNOWN if missing or not a number */
/* The number on the line of text that starts with key, which includes its separator; or JT_UNKNOWN. */
int64_t jt_keyed_number(const char *text, const char *key);

int jt_dir_open(int dir, const char *path); /* -1 with errno */
/* Makes the directory and its parents if need be, and returns its descriptor, or -1. */
int jt_dir_make(const char *path, mode_t mode, struct jt_error *err);
/* Adds the sorted names in a directory, or of its subdirectories only, leaving out hidden ones. -1 with errno. */
int jt_dir_list(int dir, const char *path, bool only_directories, struct jt_strings *names);
/* The same, of a directory that is open and has not been listed yet. */
int jt_dir_list_fd(int fd, bool only_directories, struct jt_strings *names);

void jt_close(int fd); /* accepts -1, keeps errno */

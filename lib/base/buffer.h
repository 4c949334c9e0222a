/* buffer.h: growing bytes, always followed by a NUL once anything was added. Starts as { 0 }. */
#pragma once

#include <stddef.h>

struct jt_buffer {
    char *data;
    size_t size, capacity;
};

void jt_buffer_add(struct jt_buffer *buffer, const void *bytes, size_t size);
void jt_buffer_puts(struct jt_buffer *buffer, const char *text);
void jt_buffer_printf(struct jt_buffer *buffer, const char *fmt, ...) __attribute__((format(printf, 2, 3)));
/* Hands the text, never NULL, to the caller and leaves the buffer empty. */
char *jt_buffer_take(struct jt_buffer *buffer) __attribute__((returns_nonnull));
void jt_buffer_free(struct jt_buffer *buffer);

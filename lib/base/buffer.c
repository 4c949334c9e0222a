#include "lib/base/buffer.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "lib/base/memory.h"

static char *extend(struct jt_buffer *buffer, size_t size)
{
    if (buffer->size + size >= buffer->capacity) {
        buffer->capacity = (buffer->size + size) * 2 + 64;
        buffer->data = jt_resize(buffer->data, buffer->capacity);
    }
    buffer->size += size;
    buffer->data[buffer->size] = '\0';
    return buffer->data + buffer->size - size;
}

void jt_buffer_add(struct jt_buffer *buffer, const void *bytes, size_t size)
{
    char *place = extend(buffer, size);
    if (size)
        memcpy(place, bytes, size);
}

void jt_buffer_puts(struct jt_buffer *buffer, const char *text)
{
    jt_buffer_add(buffer, text, strlen(text));
}

void jt_buffer_printf(struct jt_buffer *buffer, const char *fmt, ...)
{
    va_list args;
    va_start(args, fmt);
    int size = vsnprintf(NULL, 0, fmt, args);
    va_end(args);
    if (size < 0)
        return;
    va_start(args, fmt);
    vsnprintf(extend(buffer, (size_t)size), (size_t)size + 1, fmt, args);
    va_end(args);
}

char *jt_buffer_take(struct jt_buffer *buffer)
{
    extend(buffer, 0);
    char *text = buffer->data;
    *buffer = (struct jt_buffer){ 0 };
    return text;
}

void jt_buffer_free(struct jt_buffer *buffer)
{
    free(buffer->data);
    *buffer = (struct jt_buffer){ 0 };
}

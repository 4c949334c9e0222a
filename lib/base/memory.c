#include "lib/base/memory.h"

#include <malloc.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void *checked(void *block)
{
    if (!block) {
        fputs("jobtally: out of memory\n", stderr);
        abort();
    }
    return block;
}

void *jt_alloc(size_t count, size_t size)
{
    return checked(calloc(count ? count : 1, size));
}

void *jt_resize(void *block, size_t size)
{
    return checked(realloc(block, size ? size : 1));
}

char *jt_strdup(const char *text)
{
    return text ? checked(strdup(text)) : NULL;
}

char *jt_format(const char *fmt, ...)
{
    char *text = NULL;
    va_list args;
    va_start(args, fmt);
    int length = vasprintf(&text, fmt, args);
    va_end(args);
    return checked(length < 0 ? NULL : text);
}

void *jt_grow(void *items, size_t count, size_t size)
{
    /* The capacity is the next power of two, so it need not be stored. */
    if ((count & (count - 1)) == 0)
        items = jt_resize(items, (count ? count * 2 : 1) * size);
    memset((char *)items + count * size, 0, size);
    return items;
}

void jt_sort(void *items, size_t count, size_t size, int (*compare)(const void *, const void *))
{
    if (count > 1)
        qsort(items, count, size, compare);
}

void jt_keep_freed_memory(void)
{
    enum { KEPT = 16 << 20 };
    mallopt(M_MMAP_THRESHOLD, KEPT / 2);
    mallopt(M_TRIM_THRESHOLD, KEPT);
    mallopt(M_TOP_PAD, KEPT / 2);
}

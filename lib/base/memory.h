/* memory.h: allocation that cannot fail. Inputs are bounded, so exhaustion aborts, as it does in GLib. */
#pragma once

#include <stddef.h>

#include "lib/base/cleanup.h"

#define JT_COUNT(array) (sizeof(array) / sizeof((array)[0]))

void *jt_alloc(size_t count, size_t size) __attribute__((malloc, returns_nonnull)); /* zeroed */
void *jt_resize(void *block, size_t size) __attribute__((returns_nonnull));
char *jt_strdup(const char *text); /* NULL stays NULL */
char *jt_format(const char *fmt, ...) __attribute__((format(printf, 1, 2), malloc, returns_nonnull));

/* Makes room for, and zeroes, item number `count` of an array that has only ever grown through this. */
void *jt_grow(void *items, size_t count, size_t size) __attribute__((returns_nonnull));

/* Adds a zeroed item to such an array and yields its address, which holds until the next push. */
#define JT_PUSH(items, count) ((items) = jt_grow((items), (count), sizeof *(items)), &(items)[(count)++])

/* qsort, but for an empty array too. */
void jt_sort(void *items, size_t count, size_t size, int (*compare)(const void *, const void *));
#define JT_SORT(items, count, compare) jt_sort((items), (count), sizeof *(items), (compare))

/* For a program that decodes many samples. Otherwise glibc returns each column to the kernel, and page faults add
 * 15 % to the time. */
void jt_keep_freed_memory(void);

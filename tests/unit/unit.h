/* unit.h: what every unit test needs. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#include "lib/base/memory.h"
#include "lib/base/number.h"
#include "lib/base/units.h"

#define TEST(name) static void name(void **state __attribute__((unused)))

#define assert_contains(text, part) \
    do { \
        if (!strstr(text, part)) \
            fail_msg("\"%s\" does not contain \"%s\"", text, part); \
    } while (0)

/* A number below limit, from a seeded xorshift, so that a failure can be repeated. */
static inline int64_t chance(uint64_t *seed, int64_t limit)
{
    *seed ^= *seed << 13;
    *seed ^= *seed >> 7;
    *seed ^= *seed << 17;
    return (int64_t)(*seed % (uint64_t)limit);
}

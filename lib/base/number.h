/* number.h: integers that may be unknown. Unknown is never zero. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define JT_UNKNOWN INT64_MIN
#define JT_MILLION INT64_C(1000000)

static inline bool jt_known(int64_t value)
{
    return value != JT_UNKNOWN;
}

static inline int64_t jt_or(int64_t value, int64_t default_value)
{
    return jt_known(value) ? value : default_value;
}

/* The next three skip an unknown operand, and are unknown only if both are. */
static inline int64_t jt_max(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

static inline int64_t jt_min(int64_t a, int64_t b)
{
    return !jt_known(b) || (jt_known(a) && a < b) ? a : b;
}

static inline int64_t jt_add(int64_t a, int64_t b)
{
    int64_t sum;
    if (!jt_known(a) || !jt_known(b))
        return jt_max(a, b);
    return __builtin_add_overflow(a, b, &sum) ? INT64_MAX : sum;
}

static inline int jt_compare(int64_t a, int64_t b)
{
    return (a > b) - (a < b);
}

/* value * part / whole, rounded, for amounts that are not negative. Unknown if it cannot be worked out. */
static inline int64_t jt_scale(int64_t value, int64_t part, int64_t whole)
{
    if (!jt_known(value) || !jt_known(part) || whole <= 0)
        return JT_UNKNOWN;
    __int128 result = ((__int128)value * part + whole / 2) / whole;
    return result > INT64_MAX ? JT_UNKNOWN : (int64_t)result;
}

/* part / whole, or NaN if that is unknown. Every comparison with NaN is false, so it never trips a rule. */
static inline double jt_ratio(int64_t part, int64_t whole)
{
    return jt_known(part) && whole > 0 ? (double)part / (double)whole : __builtin_nan("");
}

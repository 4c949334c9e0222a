/* units.h: numbers as people write and read them, in any locale. Parsers return JT_UNKNOWN for bad text. */
#pragma once

#include <stdint.h>

#include "lib/base/times.h"

#define JT_KIB INT64_C(1024)
#define JT_MIB (1024 * JT_KIB)
#define JT_GIB (1024 * JT_MIB)

int64_t jt_parse_count(const char *text);      /* digits only */
int64_t jt_parse_millionths(const char *text); /* "1.5" is 1500000; more than six decimals are refused */
int64_t jt_parse_duration(const char *text);   /* "250ms", "30s", "1.5h", "2d"; in milliseconds */
int64_t jt_parse_size(const char *text, int64_t bare_unit); /* "1.5G", "512 MiB"; powers of 1024 */

struct jt_short_text jt_format_size(int64_t bytes);   /* "1.5 GiB" */
struct jt_short_text jt_format_duration(int64_t ms);  /* "0.21 s", "3 min 20 s", "12 h" */
struct jt_short_text jt_format_number(double value);  /* two decimals, or three digits if that is more */
struct jt_short_text jt_format_percent(double ratio); /* "97 %"; one decimal next to 0 and 100 */

/* time_text.h: times as a SLURM_TIME_FORMAT, a spreadsheet or a script writes them. Nothing is guessed: a text is
 * read only if every usual form that fits it gives the same time. */
#pragma once

#include <glib.h>
#include <stdbool.h>

#include "lib/base/error.h"
#include "lib/base/times.h"

struct jt_time_text {
    struct jt_short_text iso; /* as jt_moment_read takes it */
    bool has_seconds;
};

/* Fails unless strftime's format, which may be NULL, gives the date and the minute. */
int jt_time_format_check(const char *format, struct jt_error *err);
/* Reads by a checked format, or by the usual forms if that is NULL. The zone explains a name such as CEST. The
 * error goes on from the value, as in: Start is "10:00", ... */
int jt_time_text_read(const char *text, const char *format, GTimeZone *zone, struct jt_time_text *time,
                      struct jt_error *err);

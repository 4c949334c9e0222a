/* log.h: messages on standard error, led by the program's name and safe on a terminal. Any thread. */
#pragma once

#include <stdint.h>

#include "lib/base/error.h"

void jt_log(const char *fmt, ...) __attribute__((format(printf, 1, 2)));
void jt_log_error(const struct jt_error *err);

/* A lasting fault is logged once, again at growing intervals, and once more when it ends. Starts as { 0 }. */
struct jt_complaint {
    int64_t next_ms, pause_ms;
};
void jt_complain(struct jt_complaint *complaint, const struct jt_error *err);
void jt_complaint_over(struct jt_complaint *complaint, const char *good_news);

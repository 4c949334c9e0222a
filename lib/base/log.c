#include "lib/base/log.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>

#include "lib/base/cleanup.h"
#include "lib/base/number.h"
#include "lib/base/text.h"
#include "lib/base/times.h"

static void write_message(const char *text, const char *hint)
{
    jt_autofree char *safe_text = jt_text_printable(text), *safe_hint = jt_text_printable(hint);
    fprintf(stderr, "%s: %s%s%s\n", program_invocation_short_name, safe_text, *hint ? "\n  " : "", safe_hint);
}

void jt_log(const char *fmt, ...)
{
    char text[2048];
    va_list args;
    va_start(args, fmt);
    vsnprintf(text, sizeof text, fmt, args);
    va_end(args);
    write_message(text, "");
}

void jt_log_error(const struct jt_error *err)
{
    write_message(err->text, err->hint);
}

void jt_complain(struct jt_complaint *complaint, const struct jt_error *err)
{
    int64_t now = jt_monotonic_ms();
    if (complaint->pause_ms && now < complaint->next_ms)
        return;
    jt_log_error(err);
    complaint->pause_ms = jt_min(jt_max(complaint->pause_ms * 2, 5 * JT_MINUTE), JT_DAY);
    complaint->next_ms = now + complaint->pause_ms;
}

void jt_complaint_over(struct jt_complaint *complaint, const char *good_news)
{
    if (complaint->pause_ms)
        jt_log("%s", good_news);
    *complaint = (struct jt_complaint){ 0 };
}

#include "lib/base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static void append(struct jt_error *err, const char *cause)
{
    size_t used = strlen(err->text);
    if (used + 2 < sizeof err->text)
        snprintf(err->text + used, sizeof err->text - used, ": %.*s", (int)(sizeof err->text - used - 3), cause);
}

void jt_error_set(struct jt_error *err, int errnum, const char *fmt, ...)
{
    va_list args;
    va_start(args, fmt);
    vsnprintf(err->text, sizeof err->text, fmt, args);
    va_end(args);
    err->errnum = errnum;
    err->hint[0] = '\0';
}

void jt_error_set_errno(struct jt_error *err, const char *fmt, ...)
{
    err->errnum = errno;
    err->hint[0] = '\0';
    va_list args;
    va_start(args, fmt);
    vsnprintf(err->text, sizeof err->text, fmt, args);
    va_end(args);
    append(err, strerror(err->errnum));
}

void jt_error_prefix(struct jt_error *err, const char *fmt, ...)
{
    char cause[sizeof err->text];
    memcpy(cause, err->text, sizeof cause);
    va_list args;
    va_start(args, fmt);
    vsnprintf(err->text, sizeof err->text, fmt, args);
    va_end(args);
    append(err, cause);
}

void jt_error_advise(struct jt_error *err, const char *fmt, ...)
{
    va_list args;
    va_start(args, fmt);
    vsnprintf(err->hint, sizeof err->hint, fmt, args);
    va_end(args);
}

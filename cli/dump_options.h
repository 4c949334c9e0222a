/* dump_options.h: the flags that say how to read a file of scheduler records, for import and audit alike. */
#pragma once

#include <glib.h>

#include "lib/program/options.h"

extern const struct jt_option jt_dump_options[];

/* Checks the flags, and gives --timezone's zone for the caller to release, or NULL if there is no such flag. */
int jt_dump_options_read(const struct jt_invocation *call, GTimeZone **zone, struct jt_error *err);

/* ini_file.h: settings and rates files, through inih, with errors that name the line. */
#pragma once

#include "lib/base/error.h"

/* Called for each "key = value", and with a NULL key and value where a section starts. Keys come in lower
 * case. Lines before any section have the section "". */
typedef int jt_ini_handler(void *context, const char *section, const char *key, const char *value,
                           struct jt_error *err);

/* Returns the file as valid UTF-8, for the caller to free, or NULL. The encoding is as in encoding.h. Stray bytes
 * may only stand in comments; errnum is EILSEQ if the file is not in that encoding. */
char *jt_ini_load(const char *path, const char *encoding, struct jt_error *err);
/* Stops at the first error, and puts "name:line" before it. */
int jt_ini_parse(const char *name, const char *text, jt_ini_handler *handler, void *context, struct jt_error *err);

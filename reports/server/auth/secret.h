/* secret.h: the random text of tokens, links and sessions. The caller frees what these return. */
#pragma once

#include "lib/base/error.h"

#define JT_SECRET_PREFIX "jt_"

char *jt_secret_new(struct jt_error *err); /* NULL on failure */
/* What is stored in its place, in hexadecimal. A plain hash is enough: 256 random bits cannot be guessed. */
char *jt_secret_hash(const char *secret);

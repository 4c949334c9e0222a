/* sacctmgr.h: parents, members and coordinators from what `sacctmgr -P` or -p prints. */
#pragma once

#include <jansson.h>

#include "lib/base/error.h"

/* Appends to changes, for jt_accounts_store. "-" is standard input. */
int jt_sacctmgr_read(const char *path, const char *encoding, json_t *changes, struct jt_error *err);

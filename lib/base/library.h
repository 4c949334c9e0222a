/* library.h: shared libraries that are loaded only when they are needed. The static jobtally has its own version of
 * this module, in cli/portable. */
#pragma once

#include "lib/base/error.h"

/* Returns a handle for dlsym, which stays valid for good. NULL, with the loader's reason in err, on failure. */
void *jt_library_open(const char *path, struct jt_error *err);

/* service.h: `jobtally serve`: the API under /api/v1, and the pages. Nothing about jobs is given without a token.
 */
#pragma once

#include "common/settings.h"

/* Runs until stop_fd is readable. */
int jt_serve(const struct jt_settings *settings, int stop_fd, struct jt_error *err);

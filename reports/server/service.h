/* service.h: `jobtally serve`: the API under /api/v1, and the pages. */
#pragma once

#include "lib/program/settings.h"

/* Runs until jt_lifecycle_wait says to stop. */
int jt_serve(const struct jt_settings *settings, struct jt_error *err);

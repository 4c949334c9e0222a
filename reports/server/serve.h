/* serve.h: starting and stopping `jobtally serve`. */
#pragma once

#include "lib/program/settings.h"

/* Runs until jt_lifecycle_wait says to stop. */
int jt_serve(const struct jt_settings *settings, struct jt_error *err);

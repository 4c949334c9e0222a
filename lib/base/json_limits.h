/* json_limits.h: parsed JSON can take a hundred times the room of its text, so outside text is measured first. */
#pragma once

#include <stddef.h>

#include "lib/base/error.h"

#define JT_JSON_DEPTH_MAX 64

/* Fails if the text is nested too deeply or has too many values. It need not be valid, and is never quoted. */
int jt_json_within_limits(const char *text, size_t size, size_t values_max, struct jt_error *err);

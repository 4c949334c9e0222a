/* text.h: documents as plain text for a terminal. They work nothing out; the caller frees the result. */
#pragma once

#include <jansson.h>

char *jt_jobs_text(const json_t *page);
char *jt_usage_text(const json_t *usage);
char *jt_rates_text(const json_t *rates);

/* gzip.h: compressing a body, at the quickest level. */
#pragma once

#include "lib/http/request.h"

bool jt_gzip_is_accepted(const struct jt_http_request *request); /* by its Accept-Encoding */
struct jt_gzip *jt_gzip_new(void);
/* Adds to out what is ready; with last, all the rest. */
void jt_gzip_add(struct jt_gzip *gzip, const char *bytes, size_t size, bool last, struct jt_buffer *out);
void jt_gzip_free(struct jt_gzip *gzip); /* accepts NULL */

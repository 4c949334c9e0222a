/* withheld.h: bad input that must not be kept, since it is too large or may hold a job's script or environment.
 * In its stead go its place and its hash. */
#pragma once

#include "ingest/store/batch.h"

/* What such a row's content starts with; then come the hash, a space and the place. */
#define JT_WITHHELD "withheld: sha256 "

char *jt_withheld_note(const void *bytes, size_t size, const char *place); /* the caller frees it */
void jt_withhold(struct jt_batch *batch, const void *bytes, size_t size, const char *place, const char *reason);

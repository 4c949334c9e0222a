/* thin.h: gives up detail to make room. What is left is a subset of what was there, so it does no harm if the
 * original is delivered too. */
#pragma once

#include <stdint.h>

#include "lib/base/buffer.h"

/* Appends to out the records with every event and damaged byte, each counter's first and last values, and each
 * gauge's peak. Returns how many samples of CPU time were left out, which is what coverage will lack. */
int64_t jt_thin_records(const struct jt_buffer *records, struct jt_buffer *out);

/* Thins this user's files in a spool, the least thinned and oldest first, until `wanted` bytes are freed or no
 * more can be. Adds to *samples. May be killed at any point. */
void jt_thin_spool(int dir, int64_t wanted, int64_t *samples);

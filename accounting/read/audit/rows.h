/* rows.h: telling two rows apart. */
#pragma once

#include "lib/base/buffer.h"
#include "lib/db/rows.h"

/* NULL is the same as null, and a time is the same however it is written. */
bool jt_values_equal(const json_t *a, const json_t *b);
/* Adds "KEY is STORED, not RIGHT" for each key in which they differ. */
void jt_rows_contrast(struct jt_buffer *causes, const json_t *stored, const json_t *right);
/* Adds the separator that a further cause needs, and returns causes. */
struct jt_buffer *jt_next_cause(struct jt_buffer *causes);

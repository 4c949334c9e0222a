/* differences.h: in what a stored run and a dump's record of it differ. */
#pragma once

#include "lib/base/buffer.h"

#include <jansson.h>

/* Both have a statement's keys. What the dump does not say is no difference. */
void jt_differences(struct jt_buffer *causes, const json_t *here, const json_t *dumped);
/* Lists what an admin's correction sets. */
void jt_corrected_values(struct jt_buffer *list, const json_t *correction);

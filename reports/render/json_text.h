/* json_text.h: a document as indented JSON in ASCII, with 15 digits. The bytes are jansson's, at far less cost:
 * jansson looks for cycles, which a document of ours never has, and writes through a callback. */
#pragma once

#include <jansson.h>

#include "lib/base/buffer.h"

void jt_json_text(const json_t *document, struct jt_buffer *out); /* ends with a newline */

/* record_json.h: a record as JSON and back, byte for byte. It needs GLib, which nodes do not have. */
#pragma once

#include <jansson.h>

#include "record/record.h"

json_t *jt_record_to_json(const struct jt_record *record);
/* Appends the bytes, which the caller checks as it would any that came from a node. */
int jt_record_from_json(const json_t *json, struct jt_buffer *out, struct jt_error *err);
/* Appends what the text stands for. False if it is NULL or no base64; line breaks may be in it. */
bool jt_base64_decode(const char *text, struct jt_buffer *out);
json_t *jt_base64_json(const void *bytes, size_t size);

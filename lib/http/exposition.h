/* exposition.h: Prometheus's text format. */
#pragma once

#include "lib/base/buffer.h"

#define JT_EXPOSITION_TYPE "text/plain; version=0.0.4; charset=utf-8"

/* Comes before a metric's values. type is counter, gauge or histogram. */
void jt_expose_family(struct jt_buffer *out, const char *name, const char *type, const char *help);
/* label may be NULL. An unknown value, NaN, is left out. */
void jt_expose_value(struct jt_buffer *out, const char *name, const char *label, const char *label_value,
                     double value);
void jt_expose_gauge(struct jt_buffer *out, const char *name, const char *help, double value);

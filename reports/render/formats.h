/* formats.h: the formats in which an answer can be had, by the names that --format and the API give them. */
#pragma once

#include "lib/base/error.h"
#include "reports/render/page.h"

/* A set of formats is their sum. */
enum jt_format {
    JT_AS_JSON = 1,
    JT_AS_CSV = 2,
    JT_AS_HTML = 4,
    JT_AS_PDF = 8,
    JT_AS_TEXT = 16,
    JT_AS_JSONL = 32,
    JT_AS_XDMOD = 64,
    JT_AS_JS1 = 128,
};

struct jt_format_info {
    enum jt_format format;
    const char *name, *media_type;
};
/* Ends with { 0 }. A route's default is the first of these that it has. */
extern const struct jt_format_info jt_formats[];
const struct jt_format_info *jt_format_info(enum jt_format format);

/* Appends the page as HTML, PDF or plain text. Only a PDF can fail. */
int jt_page_write(const struct jt_page *page, enum jt_format format, struct jt_buffer *out, struct jt_error *err);

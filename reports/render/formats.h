/* formats.h: the formats of an answer, by the names that --format and the API give them, and a page in each.
 * Every writer appends to out. */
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
enum jt_format jt_format_named(const char *name); /* in any case; 0 if there is none */
json_t *jt_format_names(unsigned formats);

/* Appends the page as HTML, PDF or plain text. Only a PDF can fail. */
int jt_page_write(const struct jt_page *page, enum jt_format format, struct jt_buffer *out, struct jt_error *err);

/* Text has no charts, and fits 80 columns but for tables and paragraphs. Rich text has colour, and bars and
 * sparklines in Unicode. */
void jt_page_write_text(const struct jt_page *page, bool rich, struct jt_buffer *out);

/* One file that needs nothing else. It has no script and no style attribute. */
void jt_page_write_html(const struct jt_page *page, struct jt_buffer *out);
/* The parts of that, for a page that brings its own frame: the style sheet, and what goes inside <main>. */
void jt_html_add_style(struct jt_buffer *out);
void jt_html_add_head(const char *title, const char *sheet, struct jt_buffer *out); /* leaves <head> open */
void jt_html_add_page(const struct jt_page *page, struct jt_buffer *out);
/* Text, escaped for content or a quoted attribute, between two pieces of markup; nothing, if there is no text. */
void jt_html_add_element(struct jt_buffer *out, const char *open, const char *text, const char *close);
void jt_html_add_links(const struct jt_block *block, struct jt_buffer *out);

/* A4. Loads cairo and pango, and fails with ENOSYS if they are missing or cannot draw. */
int jt_page_write_pdf(const struct jt_page *page, struct jt_buffer *out, struct jt_error *err);

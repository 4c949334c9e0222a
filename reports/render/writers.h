/* writers.h: a page in each format. They work nothing out, and all append to out. */
#pragma once

#include "lib/base/buffer.h"
#include "lib/base/error.h"
#include "reports/render/page.h"

/* Text has no charts, and fits 80 columns but for tables and paragraphs. Rich text has colour, and bars and
 * sparklines in Unicode. */
void jt_page_write_text(const struct jt_page *page, bool rich, struct jt_buffer *out);

/* One file that needs nothing else. It has no script and no style attribute. */
void jt_page_write_html(const struct jt_page *page, struct jt_buffer *out);
/* The parts of that, for a page that brings its own frame: the style sheet, and what goes inside <main>. */
void jt_html_add_style(struct jt_buffer *out);
void jt_html_add_head(const char *title, const char *sheet, struct jt_buffer *out); /* leaves <head> open */
void jt_html_add_page(const struct jt_page *page, struct jt_buffer *out);
void jt_html_add_text(const char *text, struct jt_buffer *out); /* escaped, for content or a quoted attribute */
/* The same between two pieces of markup; nothing, if there is no text. */
void jt_html_add_element(struct jt_buffer *out, const char *open, const char *text, const char *close);
void jt_html_add_links(const struct jt_block *block, struct jt_buffer *out);
/* With readings, its values follow it, hidden, for a script to show. */
void jt_svg_add_chart(const struct jt_chart *chart, const char *label, bool readings, struct jt_buffer *out);

/* A4. Loads cairo and pango, and fails with ENOSYS and a hint if they are missing. */
int jt_page_write_pdf(const struct jt_page *page, struct jt_buffer *out, struct jt_error *err);

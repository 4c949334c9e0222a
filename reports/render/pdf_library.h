/* pdf_library.h: cairo and pango, loaded when a PDF is first drawn, so that nothing else needs them. */
#pragma once

#include <cairo-pdf.h>
#include <pango/pangocairo.h>

#include "lib/base/error.h"

/* clang-format off */
#define JT_PDF_FUNCTIONS(F) \
    F(cairo_arc) F(cairo_create) F(cairo_destroy) F(cairo_fill) F(cairo_line_to) F(cairo_move_to) \
    F(cairo_new_path) F(cairo_pdf_surface_create_for_stream) F(cairo_pdf_surface_set_metadata) F(cairo_rectangle) \
    F(cairo_restore) F(cairo_save) F(cairo_scale) F(cairo_set_dash) F(cairo_set_line_join) \
    F(cairo_set_line_width) F(cairo_set_source_rgba) F(cairo_show_page) F(cairo_status) \
    F(cairo_status_to_string) F(cairo_stroke) F(cairo_surface_destroy) F(cairo_surface_finish) \
    F(cairo_surface_status) F(cairo_translate) F(g_object_unref) F(pango_cairo_create_layout) \
    F(pango_cairo_show_layout) F(pango_context_set_round_glyph_positions) F(pango_font_description_free) \
    F(pango_font_description_from_string) F(pango_font_description_set_absolute_size) \
    F(pango_layout_get_baseline) F(pango_layout_get_context) F(pango_layout_get_size) \
    F(pango_layout_set_auto_dir) F(pango_layout_set_font_description) F(pango_layout_set_text) \
    F(pango_layout_set_width) F(pango_layout_set_wrap)
/* clang-format on */

struct jt_pdf_library {
#define JT_PDF_MEMBER(name) __typeof__(name) *name; /* NOLINT(bugprone-macro-parentheses) */
    JT_PDF_FUNCTIONS(JT_PDF_MEMBER)
};

/* Safe from any thread. They stay loaded: GObject's types cannot be taken back. */
int jt_pdf_library_load(struct jt_pdf_library *library, struct jt_error *err);

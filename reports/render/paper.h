/* paper.h: text, boxes and charts on the pages of a PDF. Places are in points from the top left. */
#pragma once

#include "lib/base/buffer.h"
#include "lib/base/error.h"
#include "reports/render/chart.h"

#define JT_PAPER_WIDTH 595.28 /* A4 */
#define JT_PAPER_HEIGHT 841.89

struct jt_pen {
    double size;
    int ink;
    enum jt_face { JT_FACE_PLAIN, JT_FACE_BOLD, JT_FACE_CODE, JT_FACES } face;
};

struct jt_paper;
/* NULL on failure. The file is appended to out. */
struct jt_paper *jt_paper_open(const char *title, struct jt_buffer *out, struct jt_error *err);
/* The room that text takes, wrapped at width unless that is 0. NULL takes none. */
struct jt_xy jt_paper_measure(struct jt_paper *paper, const char *text, struct jt_pen pen, double width);
/* Draws the text that was last measured. */
void jt_paper_show(struct jt_paper *paper, struct jt_xy corner);
void jt_paper_fill(struct jt_paper *paper, struct jt_box box, int ink);
void jt_paper_chart(struct jt_paper *paper, const struct jt_chart *chart, struct jt_xy corner, double scale);
void jt_paper_turn(struct jt_paper *paper);
int jt_paper_close(struct jt_paper *paper, struct jt_error *err);

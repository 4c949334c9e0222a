/* cells.h: one value of a document as a person reads it. Unknown is "-". */
#pragma once

#include <jansson.h>

#include "lib/base/times.h"

enum jt_cell_kind {
    JT_CELL_TEXT,
    JT_CELL_NAME,
    JT_CELL_TIME,
    JT_CELL_NUMBER,
    JT_CELL_PERCENT,
    JT_CELL_SIZE,
    JT_CELL_SECONDS,
    JT_CELL_JOULES
};

/* A column of a table, in text or on a page. */
struct jt_list_column {
    const char *title, *path; /* a NULL title ends a list */
    enum jt_cell_kind kind;   /* a name is text that is cut short; from JT_CELL_NUMBER on, cells align right */
};
extern const struct jt_list_column jt_job_headings[];

/* Free of control characters. Times are in the reader's zone. The caller frees it. */
char *jt_cell(const json_t *json, const char *path, enum jt_cell_kind kind);
/* For the kinds from JT_CELL_TIME on. */
struct jt_short_text jt_figure(const json_t *json, const char *path, enum jt_cell_kind kind);

/* parts.h: what the files of this directory share. */
#pragma once

#include "reports/questions/summary/summary.h"

struct jt_scope {
    const struct jt_question *question;
    struct jt_filter filter;
    int64_t from, to; /* the filter's days since 1970; unknown for open */
    int64_t now, today;
};

/* The rows of a query that takes the viewer, the filters and then the period: as dates, or else as moments. */
json_t *jt_scope_rows(const struct jt_scope *scope, const char *sql, bool dates, struct jt_error *err);

/* Adds "measured", "step", "over_time" and "classes". */
int jt_summary_add_course(json_t *summary, const struct jt_scope *scope, struct jt_error *err);
/* Adds "repeated_jobs". */
int jt_summary_add_repeats(json_t *summary, const struct jt_scope *scope, struct jt_error *err);

/* The page that `build` makes of a document, as text. The caller frees it. */
char *jt_summary_text(void (*build)(struct jt_page *, const json_t *), const json_t *document);

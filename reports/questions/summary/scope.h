/* scope.h: what the parts of a summary are asked about. */
#pragma once

#include "reports/questions/question.h"

struct jt_scope {
    const struct jt_query *query;
    struct jt_filter filter;
    int64_t from, to; /* the filter's days since 1970; unknown for open */
    int64_t now, today;
};

/* over_time.c: adds "measured", "step", "over_time" and "classes". */
int jt_summary_add_over_time(json_t *summary, const struct jt_scope *scope, struct jt_error *err);

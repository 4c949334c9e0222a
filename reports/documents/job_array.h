/* job_array.h: the tasks of an array, summed up. */
#pragma once

#include "model/findings/request.h"

struct jt_array_sizes {
    struct jt_request held, fitting; /* the widest of any task */
    enum jt_dialect dialect;
    size_t completed;
    size_t stopped; /* tasks that count only with what they had needed when something else stopped them */
    bool ran_out;   /* some task did, of memory or time, so that what would fit it is a guess */
};
/* Returns false unless the runs are of several tasks of an array. */
bool jt_array_sizes(struct jt_array_sizes *sizes, const struct jt_run *const *runs, size_t count);
/* One line to paste, for the caller to free; NULL if nothing is known. */
char *jt_array_request(const struct jt_array_sizes *sizes);

/* The document's "array", which is null for any other job. */
json_t *jt_array_document(const struct jt_run *const *runs, size_t count);

/* job_array.h: the tasks of an array, summed up. */
#pragma once

#include "common/model/request.h"

struct jt_array_sizes {
    struct jt_request held, fitting; /* the widest of any task */
    enum jt_dialect dialect;
};
/* Returns false unless the runs are of several tasks of an array. */
bool jt_array_sizes(struct jt_array_sizes *sizes, const struct jt_run *const *runs, size_t count);
/* One line to paste, for the caller to free; NULL if nothing is known. */
char *jt_array_request(const struct jt_array_sizes *sizes);

/* The document's "array", which is null for any other job. */
json_t *jt_array_document(const struct jt_run *const *runs, size_t count);

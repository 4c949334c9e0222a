/* sacct_values.h: what the values in each kind of sacct's columns look like, as sacct spells them and as a
 * spreadsheet or a script saves them again. */
#pragma once

#include "ingest/readers/reader.h"
#include "lib/base/times.h"

enum jt_sacct_kind {
    JT_SACCT_IS_LABEL, /* anything on one line */
    JT_SACCT_IS_FREE,  /* whatever a user typed, delimiters and newlines included */
    JT_SACCT_IS_FEATURES,
    JT_SACCT_IS_HOSTS,
    JT_SACCT_IS_NOTHING, /* after the last delimiter of sacct -p */
    JT_SACCT_IS_ID,      /* from here on, a value has a shape of its own */
    JT_SACCT_IS_TIME,
    JT_SACCT_IS_DURATION,
    JT_SACCT_IS_NUMBER,
    JT_SACCT_IS_STATE,
    JT_SACCT_IS_EXIT,
    JT_SACCT_IS_TRES,
};

/* Whether sacct itself spells a value so. */
bool jt_sacct_has_shape(enum jt_sacct_kind kind, const char *text);

struct jt_sacct_value {
    struct jt_short_text spelled;
    bool lacks_seconds; /* of a time */
};
/* Spells a value as sacct would, if it can mean only one thing. The error goes on from the value, as in: NCPUS is
 * "x", ... */
int jt_sacct_respell(enum jt_sacct_kind kind, const char *text, const struct jt_read_options *options,
                     struct jt_sacct_value *value, struct jt_error *err);

/* The state that alone starts so, in capitals; or NULL. */
const char *jt_sacct_state_starting(const char *start, size_t length);

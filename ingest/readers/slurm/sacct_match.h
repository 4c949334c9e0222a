/* sacct_match.h: fitting a row's text to the columns. sacct escapes nothing, so where a row has too many pieces,
 * only the shapes of the values tell which of them belong to a name or comment. */
#pragma once

#include "ingest/readers/slurm/sacct_layout.h"

enum jt_sacct_fit {
    JT_SACCT_FITS_NOT,
    JT_SACCT_FITS_SO_FAR, /* it may end within a free text that goes on in the next line */
    JT_SACCT_FITS_TWICE,  /* in ways that disagree on a value that counts */
    JT_SACCT_FITS,
};

struct jt_sacct_match {
    enum jt_sacct_fit fit;
    bool row_like; /* whole or not, it has a job id and other shaped values where a row has them */
    bool has_id, blank;
    const char *fields[JT_SACCT_ANY_COUNT]; /* if it fits; NULL for a column that the file lacks */
    struct jt_sacct_pieces pieces;
    struct jt_strings joined; /* values of several pieces */
};

void jt_sacct_match(struct jt_sacct_match *match, const struct jt_sacct_layout *layout, const char *text);
/* Says why it does not fit. */
void jt_sacct_match_explain(const struct jt_sacct_match *match, const struct jt_sacct_layout *layout,
                            struct jt_error *problem);
void jt_sacct_match_free(struct jt_sacct_match *match);

/* sacct_match.h: fitting a row of sacct text to its columns. sacct escapes nothing, so where a row has too many
 * pieces, only the shapes of the values tell which of them belong to a name or comment. */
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
    bool lacks_seconds;                       /* a time of the row does */
    const struct jt_sacct_column *cut;        /* the first that sacct cut short, of those that a job needs */
    const char *fields[JT_SACCT_FIELD_COUNT]; /* if it fits; NULL for a column that the file lacks */
    struct jt_sacct_pieces pieces;
    struct jt_strings joined; /* values of several pieces, or spelled anew */
};

struct jt_sacct_match jt_sacct_match(const struct jt_sacct_layout *layout, const char *text);
/* Says why it does not fit. Returns true for a whole row whose only fault is the form of its times. */
bool jt_sacct_match_explain(const struct jt_sacct_match *match, const struct jt_sacct_layout *layout,
                            struct jt_error *problem);
void jt_sacct_match_free(struct jt_sacct_match *match);

/* For a layout from --columns alone: takes --delimiter, or else the one with which the first lines of the file fit
 * best. */
void jt_sacct_choose_delimiter(struct jt_sacct_layout *layout, const char *head);

/* sacct_layout.h: the columns of a file of sacct text, and fitting a row to them. sacct escapes nothing, so where a
 * row has too many pieces, only the shapes of the values tell which of them belong to a name or comment. */
#pragma once

#include "ingest/readers/slurm/sacct_row.h"

enum { JT_SACCT_COLUMNS_MAX = 256 };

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

struct jt_sacct_column {
    int field; /* an enum jt_sacct_field, or -1 if it is not used */
    enum jt_sacct_kind kind;
    char name[32];
};

struct jt_sacct_layout {
    char delimiter[16]; /* a space for sacct's fixed-width output */
    bool quoted;        /* as spreadsheets write CSV */
    size_t count;
    struct jt_sacct_column columns[JT_SACCT_COLUMNS_MAX + 1];
};

/* Every piece of a text between delimiters, empty ones too. Pieces may be changed in place. */
struct jt_sacct_pieces {
    char **items;
    size_t count;
    char *text; /* they point into it */
};
struct jt_sacct_pieces jt_sacct_split(const struct jt_sacct_layout *layout, const char *text);
void jt_sacct_pieces_free(struct jt_sacct_pieces *pieces);

/* False if the line is no header. */
bool jt_sacct_layout_from_header(struct jt_sacct_layout *layout, const char *line);
/* From --columns. The head of the file shows the delimiter. */
int jt_sacct_layout_from_list(struct jt_sacct_layout *layout, const char *list, const char *head,
                              struct jt_error *err);
bool jt_sacct_layout_equal(const struct jt_sacct_layout *a, const struct jt_sacct_layout *b);
/* Fails unless runs can be charged from such rows. */
int jt_sacct_layout_check(const struct jt_sacct_layout *layout, struct jt_error *err);

/* The command whose output can always be read, and jt_fail with that as the hint. */
#define JT_SACCT_ADVICE \
    "Import the unedited output of: SLURM_TIME_FORMAT=%s sacct -a -D -P --noconvert " \
    "--delimiter=\"|$RANDOM$RANDOM|\" -S YYYY-MM-DD -E now -o Cluster,JobID,JobIDRaw,User,Account,Partition,QOS," \
    "Reservation,State,ExitCode,Submit,Start,End,ElapsedRaw,TimelimitRaw,NNodes,NCPUS,NodeList,AllocTRES," \
    "TotalCPU," \
    "NTasks,MaxRSS,TRESUsageInTot,Constraints,JobName"
#define jt_sacct_fail(err, ...) (jt_error_set(err, EINVAL, __VA_ARGS__), jt_hint(err, "%s", JT_SACCT_ADVICE))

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
    const char *fields[JT_SACCT_FIELD_COUNT]; /* if it fits; NULL for a column that the file lacks */
    struct jt_sacct_pieces pieces;
    struct jt_strings joined; /* values of several pieces */
};

struct jt_sacct_match jt_sacct_match(const struct jt_sacct_layout *layout, const char *text);
/* Says why it does not fit. */
void jt_sacct_match_explain(const struct jt_sacct_match *match, const struct jt_sacct_layout *layout,
                            struct jt_error *problem);
void jt_sacct_match_free(struct jt_sacct_match *match);

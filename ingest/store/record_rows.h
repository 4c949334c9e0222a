/* record_rows.h: the part of a batch that came from nodes. */
#pragma once

#include <glib.h>

#include "ingest/store/pseudonyms.h"
#include "lib/db/connection.h"
#include "record/record.h"

/* What a record means for its job's report. The numbers are those of mark_observed.sql. */
enum jt_news { JT_NEWS_SAMPLES, JT_NEWS_EVENT, JT_NEWS_END };

/* Starts as { 0 }. */
struct jt_record_rows {
    struct jt_record_row *items;
    size_t count;
    struct jt_buffer bytes;
    GHashTable *subjects;
    bool remembers; /* the ids of observations, from one batch to the next. For a stream that lasts. */
    char *mark;     /* of the database that those are from */
    int64_t swept_at, careful_until;
};

/* Copies a record that has been checked. owner is "" unless it is of a self run. */
void jt_record_rows_add(struct jt_record_rows *rows, const struct jt_record *record, const char *owner,
                        enum jt_news news);
/* Puts the pseudonyms of departed users in their events, and as the owners of their self runs. */
int jt_record_rows_rename(struct jt_record_rows *rows, const struct jt_pseudonyms *departed, struct jt_error *err);
/* Within the caller's transaction: stores them, and marks their job keys as unsettled. */
int jt_record_rows_write(struct jt_record_rows *rows, struct jt_db *db, struct jt_error *err);
void jt_record_rows_undo(struct jt_record_rows *rows);  /* after that transaction has failed */
void jt_record_rows_empty(struct jt_record_rows *rows); /* after its commit */
void jt_record_rows_free(struct jt_record_rows *rows);

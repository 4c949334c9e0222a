/* record_rows.h: the part of a batch that came from nodes. Only batch.c uses this. */
#pragma once

#include "ingest/store/pseudonyms.h"

/* What a record means for its job's report. The numbers are those of mark_observed.sql. */
enum jt_news { JT_NEWS_SAMPLES, JT_NEWS_EVENT, JT_NEWS_END };

struct jt_record_rows *jt_record_rows_new(void);
void jt_record_rows_free(struct jt_record_rows *rows);

/* Copies a record that has been checked. owner is "" unless the record is of a self run. */
void jt_record_rows_add(struct jt_record_rows *rows, const struct jt_record *record, const char *owner,
                        enum jt_news news);
/* Puts departed users' pseudonyms into their events, and makes them the owners of their self runs. */
int jt_record_rows_rename(struct jt_record_rows *rows, const struct jt_pseudonyms *pseudonyms,
                          struct jt_error *err);
/* Within the caller's transaction: stores the records, and queues their job keys for deriving. */
int jt_record_rows_write(struct jt_record_rows *rows, struct jt_db *db, struct jt_error *err);
/* Call one of these after that transaction: the first if it failed, and the second if it was committed. */
void jt_record_rows_forget_ids(struct jt_record_rows *rows);
void jt_record_rows_empty(struct jt_record_rows *rows);

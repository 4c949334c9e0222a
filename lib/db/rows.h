/* rows.h: the usual ways to take a query's result. */
#pragma once

#include <stdint.h>

#include "lib/db/connection.h"

/* How many rows a query of one JSON column gives, or -1. */
int64_t jt_db_count(struct jt_db *db, const char *sql, struct jt_params params, struct jt_error *err);
/* For a query of one integer that is not negative: that, or -1. */
int64_t jt_db_number(struct jt_db *db, const char *sql, struct jt_params params, struct jt_error *err);

typedef int jt_row_visitor(void *context, const json_t *row, struct jt_error *err);
/* For a large query of one JSON column, in bounded memory and inside a transaction. visit must not call this again.
 */
int jt_rows_visit(struct jt_db *db, const char *sql, struct jt_params params, jt_row_visitor *visit, void *context,
                  struct jt_error *err);

/* NULL or unknown if the row has no such value. */
const char *jt_row_text(const json_t *row, const char *key);
int64_t jt_row_number(const json_t *row, const char *key);
int64_t jt_row_time(const json_t *row, const char *key);
int64_t jt_value_time(const json_t *value);

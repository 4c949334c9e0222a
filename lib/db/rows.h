/* rows.h: the usual ways to take a query's result. */
#pragma once

#include <stdint.h>

#include "lib/db/connection.h"

typedef int jt_row_visitor(void *context, const json_t *row, struct jt_error *err);
/* For a large query of one JSON column, in bounded memory and inside a transaction. visit must not call this again.
 */
int jt_rows_visit(struct jt_db *db, const char *sql, struct jt_params params, jt_row_visitor *visit, void *context,
                  struct jt_error *err);

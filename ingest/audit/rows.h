/* rows.h: reading the rows of a large query in bounded memory, and telling two rows apart. */
#pragma once

#include <stdint.h>

#include "common/buffer.h"
#include "common/db/connection.h"

typedef int jt_row_visitor(void *context, const json_t *row, struct jt_error *err);
/* For a query of one JSON column, inside a transaction. visit must not call this again. */
int jt_rows_visit(struct jt_db *db, const char *sql, struct jt_params params, jt_row_visitor *visit, void *context,
                  struct jt_error *err);

/* NULL or unknown if the row has no such value. */
const char *jt_row_text(const json_t *row, const char *key);
int64_t jt_row_number(const json_t *row, const char *key);
int64_t jt_row_time(const json_t *row, const char *key);

/* NULL is the same as null, and a time is the same however it is written. */
bool jt_values_equal(const json_t *a, const json_t *b);
/* Adds "KEY is STORED, not RIGHT" for each key in which they differ. */
void jt_rows_contrast(struct jt_buffer *causes, const json_t *stored, const json_t *right);
/* Adds the separator that a further cause needs, and returns causes. */
struct jt_buffer *jt_next_cause(struct jt_buffer *causes);

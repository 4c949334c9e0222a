/* raw.h: rows and arrays that are put together by hand, for tables of bytes that copy.h has no field for. */
#pragma once

#include "lib/base/buffer.h"
#include "lib/db/connection.h"

/* Rows for COPY ... (FORMAT binary). Each starts with the number of its values. An unknown time is NULL. */
void jt_raw_row(struct jt_buffer *rows, int values);
void jt_raw_int4(struct jt_buffer *rows, int32_t value);
void jt_raw_int8(struct jt_buffer *rows, int64_t value);
void jt_raw_time(struct jt_buffer *rows, int64_t at);
void jt_raw_bytes(struct jt_buffer *rows, const void *bytes, size_t size);

/* Adds to the text of an array of integers, which is whole after each call. */
void jt_raw_element(struct jt_buffer *array, int64_t value);

/* From a binary result: an integer of any size, or a boolean; and a time. */
int64_t jt_raw_number_at(const PGresult *result, int row, int column);
int64_t jt_raw_time_at(const PGresult *result, int row, int column);

/* The rows of a cursor, in binary form. Starts with the first two members set; result and row give the present one.
 */
struct jt_cursor {
    struct jt_db *db;
    const char *fetch; /* the FETCH statement */
    PGresult *result;  /* the caller clears it */
    int row;
};
/* Returns 0 after the last row. */
int jt_cursor_next(struct jt_cursor *cursor, struct jt_error *err);

#include "lib/db/raw.h"

#include <endian.h>
#include <string.h>

#include "lib/base/number.h"
#include "lib/base/times.h"

#define YEAR_2000 (10957 * JT_DAY) /* PostgreSQL counts from there */

static void put_integer(struct jt_buffer *rows, int64_t value, size_t size)
{
    uint64_t bytes = htobe64((uint64_t)value << (64 - 8 * size));
    jt_buffer_add(rows, &bytes, size);
}

void jt_raw_row(struct jt_buffer *rows, int values)
{
    static const char header[19] = "PGCOPY\n\377\r\n"; /* and zeros: no flags, no extension */
    if (!rows->size)
        jt_buffer_add(rows, header, sizeof header);
    put_integer(rows, values, 2);
}

void jt_raw_int4(struct jt_buffer *rows, int32_t value)
{
    put_integer(rows, INT64_C(4) << 32 | (uint32_t)value, 8);
}

void jt_raw_int8(struct jt_buffer *rows, int64_t value)
{
    put_integer(rows, 8, 4);
    put_integer(rows, value, 8);
}

void jt_raw_time(struct jt_buffer *rows, int64_t at)
{
    if (jt_known(at))
        jt_raw_int8(rows, (at - YEAR_2000) * 1000);
    else
        put_integer(rows, -1, 4);
}

void jt_raw_bytes(struct jt_buffer *rows, const void *bytes, size_t size)
{
    put_integer(rows, (int64_t)size, 4);
    jt_buffer_add(rows, bytes, size);
}

void jt_raw_element(struct jt_buffer *array, int64_t value)
{
    char text[24], *end = text + sizeof text, *start = end;
    uint64_t rest = value < 0 ? -(uint64_t)value : (uint64_t)value;
    *--start = '}';
    do
        *--start = (char)('0' + rest % 10);
    while (rest /= 10);
    if (value < 0)
        *--start = '-';
    *--start = array->size ? ',' : '{';
    array->size -= array->size > 0;
    jt_buffer_add(array, start, (size_t)(end - start));
}

int64_t jt_raw_number_at(const PGresult *result, int row, int column)
{
    uint64_t high = 0;
    int size = PQgetlength(result, row, column);
    if (size < 1 || size > 8)
        return JT_UNKNOWN;
    memcpy(&high, PQgetvalue(result, row, column), (size_t)size);
    return (int64_t)be64toh(high) >> (64 - 8 * size);
}

int64_t jt_raw_time_at(const PGresult *result, int row, int column)
{
    return jt_raw_number_at(result, row, column) / 1000 + YEAR_2000;
}

int jt_cursor_next(struct jt_cursor *cursor, struct jt_error *err)
{
    if (cursor->result && ++cursor->row < PQntuples(cursor->result))
        return 1;
    PQclear(cursor->result);
    cursor->result = jt_db_binary(cursor->db, cursor->fetch, JT_NO_PARAMS, err);
    cursor->row = 0;
    return cursor->result ? PQntuples(cursor->result) > 0 : -1;
}

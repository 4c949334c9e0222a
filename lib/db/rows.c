#include "lib/db/rows.h"

#include <stdlib.h>

#include "lib/base/memory.h"
#include "lib/base/number.h"
#include "lib/base/times.h"

int64_t jt_db_count(struct jt_db *db, const char *sql, struct jt_params params, struct jt_error *err)
{
    json_t *rows = jt_db_rows(db, sql, params, err);
    int64_t count = rows ? (int64_t)json_array_size(rows) : -1;
    json_decref(rows);
    return count;
}

int64_t jt_db_number(struct jt_db *db, const char *sql, struct jt_params params, struct jt_error *err)
{
    json_t *rows = jt_db_rows(db, sql, params, err);
    int64_t number = rows ? json_integer_value(json_array_get(rows, 0)) : -1;
    json_decref(rows);
    return number;
}

int jt_rows_visit(struct jt_db *db, const char *sql, struct jt_params params, jt_row_visitor *visit, void *context,
                  struct jt_error *err)
{
    char *declaration = jt_format("DECLARE visited NO SCROLL CURSOR FOR\n%s", sql);
    int result = jt_db_do(db, declaration, params, err);
    free(declaration);
    for (size_t count = 1; result == 0 && count;) {
        json_t *rows = jt_db_rows(db, "FETCH 500 FROM visited", JT_NO_PARAMS, err);
        result = rows ? 0 : -1;
        count = json_array_size(rows);
        for (size_t i = 0; result == 0 && i < count; i++)
            result = visit(context, json_array_get(rows, i), err);
        json_decref(rows);
    }
    return result < 0 ? -1 : jt_db_script(db, "CLOSE visited", err);
}

const char *jt_row_text(const json_t *row, const char *key)
{
    return json_string_value(json_object_get(row, key));
}

int64_t jt_row_number(const json_t *row, const char *key)
{
    const json_t *value = json_object_get(row, key);
    return json_is_integer(value) ? json_integer_value(value) : JT_UNKNOWN;
}

int64_t jt_value_time(const json_t *value)
{
    return json_is_string(value) ? jt_time_parse(json_string_value(value)) : JT_UNKNOWN;
}

int64_t jt_row_time(const json_t *row, const char *key)
{
    return jt_value_time(json_object_get(row, key));
}

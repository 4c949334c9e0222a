#include "ingest/audit/rows.h"

#include <stdlib.h>

#include "common/memory.h"
#include "common/number.h"
#include "common/times.h"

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

static int64_t time_of(const json_t *value)
{
    return json_is_string(value) ? jt_time_parse(json_string_value(value)) : JT_UNKNOWN;
}

int64_t jt_row_time(const json_t *row, const char *key)
{
    return time_of(json_object_get(row, key));
}

bool jt_values_equal(const json_t *a, const json_t *b)
{
    return json_equal(a ? a : json_null(), b ? b : json_null()) ||
           (jt_known(time_of(a)) && time_of(a) == time_of(b));
}

struct jt_buffer *jt_next_cause(struct jt_buffer *causes)
{
    if (causes->size)
        jt_buffer_puts(causes, "; ");
    return causes;
}

static void contrast(struct jt_buffer *causes, const char *key, const json_t *stored, const json_t *right)
{
    if (jt_values_equal(stored, right))
        return;
    char *is = json_dumps(stored, JSON_ENCODE_ANY), *should = json_dumps(right, JSON_ENCODE_ANY);
    jt_buffer_printf(jt_next_cause(causes), "%s is %s, not %s", key, is ? is : "null", should ? should : "null");
    free(is);
    free(should);
}

void jt_rows_contrast(struct jt_buffer *causes, const json_t *stored, const json_t *right)
{
    const char *key;
    json_t *value;
    json_object_foreach ((json_t *)right, key, value)
        contrast(causes, key, json_object_get(stored, key), value);
    json_object_foreach ((json_t *)stored, key, value)
        if (!json_object_get(right, key))
            contrast(causes, key, value, NULL);
}

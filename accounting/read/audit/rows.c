#include "accounting/read/audit/rows.h"

#include <stdlib.h>

#include "lib/base/number.h"

bool jt_values_equal(const json_t *a, const json_t *b)
{
    return json_equal(a ? a : json_null(), b ? b : json_null()) ||
           (jt_known(jt_value_time(a)) && jt_value_time(a) == jt_value_time(b));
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

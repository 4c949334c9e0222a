#include "lib/base/json_limits.h"

#include <errno.h>
#include <stdbool.h>

int jt_json_within_limits(const char *text, size_t size, size_t values_max, struct jt_error *err)
{
    size_t depth = 0, values = 0;
    bool in_string = false;
    for (size_t i = 0; i < size; i++) {
        char c = text[i];
        in_string ^= c == '"';
        if (in_string) {
            i += c == '\\';
            continue;
        }
        bool opens = c == '[' || c == '{';
        depth -= depth && (c == ']' || c == '}');
        if (opens && ++depth > JT_JSON_DEPTH_MAX)
            return jt_fail(err, EINVAL, "the JSON is nested deeper than the limit of %d", JT_JSON_DEPTH_MAX);
        if ((opens || c == ',') && ++values > values_max)
            return jt_fail(err, EINVAL, "the JSON has more values than the limit of %zu", values_max);
    }
    return 0;
}

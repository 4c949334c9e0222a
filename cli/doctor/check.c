#include "cli/doctor/check.h"
#include "lib/base/json.h"

#include <stdarg.h>

const char *const jt_status_names[JT_STATUS_COUNT] = { "ok", "skipped", "unknown", "failed" };

json_t *jt_check_say(json_t *items, enum jt_status status, const char *fix, const char *fmt, ...)
{
    if (status == JT_CHECK_OK && json_array_size(items))
        return NULL;
    va_list values;
    va_start(values, fmt);
    g_autofree char *message = g_strdup_vprintf(fmt, values);
    va_end(values);
    json_auto_t *said = jt_json_utf8(message);
    size_t i;
    json_t *item;
    json_array_foreach (items, i, item)
        if (json_equal(json_object_get(item, "message"), said))
            return item;
    item = json_pack("{ss sO so s[]}", "status", jt_status_names[status], "message", said, "fix",
                     jt_json_utf8(fix && *fix ? fix : NULL), "hosts");
    json_array_append_new(items, item);
    return item;
}

void jt_check_say_error(json_t *items, enum jt_status status, const struct jt_error *err)
{
    jt_check_say(items, status, err->hint, "%s", err->text);
}

void jt_check_name_host(json_t *item, const char *host)
{
    json_array_append_new(json_object_get(item, "hosts"), jt_json_utf8(host));
}

int jt_check_unused(const struct jt_examination *exam, json_t *items, const char *why)
{
    if (exam->settings_in_doubt)
        jt_check_say(items, JT_CHECK_UNKNOWN, NULL, "%s, as far as the configuration could be read", why);
    else
        jt_check_say(items, JT_CHECK_SKIPPED, NULL, "%s", why);
    return 0;
}

enum jt_status jt_check_status(const json_t *items)
{
    for (enum jt_status status = JT_STATUS_COUNT; status-- > 0;)
        for (size_t i = 0; i < json_array_size(items); i++)
            if (jt_text_equal(jt_row_text(json_array_get(items, i), "status"), jt_status_names[status]))
                return status;
    return JT_CHECK_UNKNOWN;
}

#include "ingest/sources/completions.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "ingest/import/import.h"
#include "ingest/readers/reader.h"
#include "ingest/store/withheld.h"
#include "lib/base/json_limits.h"
#include "lib/base/memory.h"

enum { FULL_BYTES = 2 << 20, MESSAGE_MAX = 6 << 20, VALUES_MAX = 10000 };

/* Each is checked on its own, so that one that is cut short cannot swallow the next. */
static int add(struct jt_completions *completions, const char *message, size_t size, struct jt_error *err)
{
    if (size > MESSAGE_MAX)
        return jt_fail(err, EINVAL, "the message is larger than the limit of %d MiB", MESSAGE_MAX >> 20);
    if (jt_json_within_limits(message, size, VALUES_MAX, err) < 0)
        return -1;
    char *raw = jt_format("%.*s", (int)size, size ? message : ""), *text = jt_text_utf8(raw);
    json_t *json = json_loads(text, JSON_DECODE_INT_AS_REAL, NULL);
    bool good = json_is_number(json_object_get(json, "jobid"));
    if (good)
        jt_buffer_printf(&completions->lines, "%s\n", g_strdelimit(text, "\r\n", ' '));
    json_decref(json);
    free(text);
    free(raw);
    return good ? 0 : jt_fail(err, EINVAL, "not a JSON record of jobcomp/kafka");
}

void jt_completions_add(struct jt_completions *completions, const char *message, size_t size, const char *place,
                        struct jt_batch *refused)
{
    struct jt_error problem;
    if (add(completions, message, size, &problem) < 0)
        jt_withhold(refused, message, size, place, problem.text);
}

bool jt_completions_are_full(const struct jt_completions *completions)
{
    return completions->lines.size >= FULL_BYTES;
}

int jt_completions_store(struct jt_completions *completions, const char *topic, const char *cluster,
                         struct jt_db *db, struct jt_error *err)
{
    struct jt_buffer *lines = &completions->lines;
    if (!lines->size)
        return 0;
    struct jt_import_options how = {
        .db = db, .zone = g_time_zone_new_utc(), .cluster = cluster, .reader = &jt_jobcomp_json_reader
    };
    struct jt_import_counts counts = { 0 };
    int result = jt_import_input(jt_input_open_bytes(topic, lines->data, lines->size, err), &how, &counts, err);
    g_time_zone_unref(how.zone);
    if (result < 0)
        return -1;
    jt_buffer_free(lines);
    return (int)counts.set_aside;
}

void jt_completions_free(struct jt_completions *completions)
{
    jt_buffer_free(&completions->lines);
}

#include "record/event.h"

#include <errno.h>
#include <string.h>

#include "lib/base/cleanup.h"
#include "lib/base/memory.h"
#include "lib/base/number.h"
#include "lib/base/times.h"
#include "record/series.h"

#define FIELD(member, kind) JT_FIELD(jt_event, member, kind),
const struct jt_field jt_event_fields[] = { JT_EVENT_FIELDS(FIELD){ 0 } };

void jt_event_write(struct jt_buffer *out, const struct jt_subject *subject, int64_t at,
                    const struct jt_event *event)
{
    json_auto_t *json = jt_fields_to_json(jt_event_fields, event, json_object());
    jt_autofree char *text = json_dumps(json, JSON_COMPACT);
    struct jt_buffer body = { .data = text ? text : "{}" };
    body.size = strlen(body.data);
    jt_record_write(out, JT_RECORD_EVENT, subject, at, &body);
}

/* These bounds keep later arithmetic within 64 bits, and names within what the database can index. */
static int check_range(const struct jt_event *event, struct jt_error *err)
{
    enum { PER_HOST_MAX = 65536, LABEL_MAX = 256 };
    const char *labels[] = { event->user, event->account, event->partition };
    for (size_t i = 0; i < JT_COUNT(labels); i++)
        if (labels[i] && strlen(labels[i]) > LABEL_MAX)
            return jt_fail(err, EINVAL, "its user, account or partition is longer than %d bytes", LABEL_MAX);
    if (event->cpus > PER_HOST_MAX || event->cores > PER_HOST_MAX || event->gpus > PER_HOST_MAX || !event->cpus ||
        !event->cores || event->memory_limit_bytes > JT_VALUE_MAX || event->interval_ms > JT_DAY ||
        !event->cpu_quota_ppm || event->cpu_quota_ppm > PER_HOST_MAX * JT_MILLION)
        return jt_fail(err, EINVAL, "its CPUs, GPUs, memory or interval are out of range");
    return 0;
}

int jt_event_read(const struct jt_record *record, struct jt_event *event, struct jt_error *err)
{
    enum { VALUES_MAX = 16384 }; /* parsing takes a hundred times the size of an empty object */
    if (record->body_size > VALUES_MAX &&
        jt_json_within_limits((const char *)record->body, record->body_size, VALUES_MAX, err) < 0)
        return jt_wrap(err, "bad event");
    json_error_t problem;
    json_auto_t *json = json_loadb((const char *)record->body, record->body_size, 0, &problem);
    jt_fields_init(jt_event_fields, event);
    if (!json)
        return jt_fail(err, EINVAL, "the event is not JSON: %s", problem.text);
    if (jt_fields_from_json(jt_event_fields, event, json, err) == 0 && check_range(event, err) == 0)
        return 0;
    jt_fields_free(jt_event_fields, event);
    return jt_wrap(err, "bad event");
}

#include "reports/documents/job_members.h"

#include <stdlib.h>

#include "lib/base/memory.h"
#include "lib/base/number.h"
#include "reports/render/values.h"

static int busiest_first(const void *left, const void *right)
{
    const struct jt_member *a = left, *b = right;
    return a->cpu_us != b->cpu_us ? jt_compare(b->cpu_us, a->cpu_us) : jt_text_compare(a->name, b->name);
}

static json_t *programs_of(const struct jt_members *programs)
{
    json_t *list = json_array();
    struct jt_member *sorted = jt_alloc(programs->count, sizeof *sorted);
    for (size_t i = 0; i < programs->count; i++)
        sorted[i] = programs->items[i];
    JT_SORT(sorted, programs->count, busiest_first);
    for (size_t i = 0; i < programs->count; i++)
        json_array_append_new(
            list, json_pack("{ss? so}", "name", sorted[i].name, "cpu_seconds", jt_json_per(sorted[i].cpu_us, 1e6)));
    free(sorted);
    return list;
}

/* clang-format off */
void jt_members_to_json(const struct jt_detail *detail, json_t *json)
{
    json_t *steps = json_array();
    for (size_t i = 0; i < detail->steps.count; i++) {
        const struct jt_member *step = &detail->steps.items[i];
        json_array_append_new(steps, json_pack("{ss? so so so}",
            "name", step->name,
            "cpu_seconds", jt_json_per(step->cpu_us, 1e6),
            "memory_peak_bytes", jt_json_count(step->memory_peak_bytes),
            "oom_kills", jt_json_count(step->oom_kills)));
    }
    json_object_set_new(json, "steps", steps);
    json_object_set_new(json, "programs", programs_of(&detail->programs));
}

void jt_node_members_to_json(const struct jt_detail *detail, json_t *json)
{
    json_t *ranks = json_array(), *devices = json_array();
    for (size_t i = 0; i < detail->ranks.count; i++) {
        const struct jt_member *rank = &detail->ranks.items[i];
        json_array_append_new(ranks, json_pack("{so so so so}",
            "rank", jt_json_count(rank->rank),
            "cpu_seconds", jt_json_per(rank->cpu_us, 1e6),
            "memory_peak_bytes", jt_json_count(rank->memory_peak_bytes),
            "exit_code", jt_json_count(rank->exit_code)));
    }
    for (size_t i = 0; i < detail->device_count; i++) {
        const struct jt_device *device = &detail->devices[i];
        json_array_append_new(devices, json_pack("{so ss? ss? so so so so}",
            "index", jt_json_count(device->index),
            "address", device->address,
            "type", device->type,
            "utilization", jt_json_ratio(jt_ratio(device->busy_us, device->watched_us)),
            "memory_peak_bytes", jt_json_count(device->memory_peak_bytes),
            "memory_bytes", jt_json_count(device->memory_bytes),
            "joules", jt_json_per(device->energy_mj, 1000)));
    }
    json_object_set_new(json_object_get(json, "gpu"), "devices", devices);
    json_object_set_new(json, "ranks", ranks);
    jt_members_to_json(detail, json);
}
/* clang-format on */

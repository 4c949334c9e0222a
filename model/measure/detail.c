#include "model/measure/detail.h"

#include <glib.h>
#include <stdlib.h>
#include <string.h>

#include "lib/base/memory.h"
#include "lib/base/number.h"

#define FIELD(member, kind) JT_FIELD(jt_counters, member, kind)
static const struct jt_field other_counters[] = {
    FIELD(quota_cpus_ppm, COUNT),      FIELD(io_partial, FLAG),
    FIELD(left_running, FLAG),         FIELD(io_from_node, FLAG),
    FIELD(metadata_operations, COUNT), FIELD(shared_read_bytes, COUNT),
    FIELD(shared_write_bytes, COUNT),  FIELD(shared_metadata_operations, COUNT),
    FIELD(network_shared, FLAG),       FIELD(energy_shared, FLAG),
    FIELD(memory_covered_ms, COUNT),   FIELD(io_covered_ms, COUNT),
    FIELD(gpu_covered_ms, COUNT),      FIELD(gpus_in_doubt, FLAG),
    FIELD(end_missed, FLAG),           { 0 },
};
#define PATTERN_FIELD(member, kind) JT_FIELD(jt_pattern, member, kind),
static const struct jt_field pattern_fields[] = { JT_PATTERN_FIELDS(PATTERN_FIELD){ 0 } };
static const struct jt_field detail_fields[] = { JT_FIELD(jt_detail, scheduler, TEXT), { 0 } };
static const struct jt_field device_fields[] = {
    JT_FIELD(jt_device, address, TEXT),
    JT_FIELD(jt_device, type, TEXT),
    JT_FIELD(jt_device, index, COUNT),
    JT_FIELD(jt_device, busy_us, COUNT),
    JT_FIELD(jt_device, watched_us, COUNT),
    JT_FIELD(jt_device, memory_peak_bytes, COUNT),
    JT_FIELD(jt_device, energy_mj, COUNT),
    JT_FIELD(jt_device, memory_bytes, COUNT),
    JT_FIELD(jt_device, quiet_ms, COUNT),
    JT_FIELD(jt_device, watched_until, COUNT),
    { 0 },
};
static const struct jt_field member_fields[] = {
    JT_FIELD(jt_member, name, TEXT),
    JT_FIELD(jt_member, rank, COUNT),
    JT_FIELD(jt_member, cpu_us, COUNT),
    JT_FIELD(jt_member, memory_peak_bytes, COUNT),
    JT_FIELD(jt_member, oom_kills, COUNT),
    JT_FIELD(jt_member, exit_code, COUNT),
    { 0 },
};

/* The stored form of the metrics' figures. A share is stored as KEY.part and KEY.whole. */
static void *make_figure_fields(void *fields)
{
    struct jt_field *next = fields;
    for (unsigned metric = 1; metric < JT_METRIC_END; metric++) {
        const char *key = jt_metrics[metric].figure.stored;
        size_t amount = offsetof(struct jt_counters, of) + metric * sizeof(int64_t);
        size_t sampled = offsetof(struct jt_counters, sampled_us) + metric * sizeof(int64_t);
        if (jt_metrics[metric].figure.reduce == JT_SHARE) {
            *next++ = (struct jt_field){ jt_format("%s.part", key), JT_FIELD_COUNT, amount };
            *next++ = (struct jt_field){ jt_format("%s.whole", key), JT_FIELD_COUNT, sampled };
        } else if (key) {
            *next++ = (struct jt_field){ key, JT_FIELD_COUNT, amount };
        }
    }
    return fields;
}

static const struct jt_field *figure_fields(void)
{
    static struct jt_field fields[2 * JT_METRIC_END];
    static GOnce once = G_ONCE_INIT;
    return g_once(&once, make_figure_fields, fields);
}

void jt_counters_init(struct jt_counters *counters)
{
    jt_fields_init(other_counters, counters);
    for (unsigned metric = 0; metric < JT_METRIC_END; metric++)
        counters->of[metric] = counters->sampled_us[metric] = JT_UNKNOWN;
}

void jt_counters_add(struct jt_counters *total, const struct jt_counters *part)
{
    jt_amounts_add(other_counters, total, part);
    for (unsigned metric = 1; metric < JT_METRIC_END; metric++) {
        if (jt_metrics[metric].figure.reduce == JT_PEAK)
            total->of[metric] = jt_max(total->of[metric], part->of[metric]);
        else
            total->of[metric] = jt_add(total->of[metric], part->of[metric]);
        total->sampled_us[metric] = jt_add(total->sampled_us[metric], part->sampled_us[metric]);
    }
}

double jt_counters_share(const struct jt_counters *counters, enum jt_metric metric)
{
    return jt_ratio(counters->of[metric], counters->sampled_us[metric]);
}

struct jt_detail *jt_detail_new(void)
{
    struct jt_detail *detail = jt_alloc(1, sizeof *detail);
    jt_counters_init(&detail->counters);
    jt_fields_init(pattern_fields, &detail->pattern);
    return detail;
}

static void free_members(struct jt_members *members)
{
    for (size_t i = 0; i < members->count; i++)
        jt_fields_free(member_fields, &members->items[i]);
    free(members->items);
}

void jt_detail_free(struct jt_detail *detail)
{
    if (!detail)
        return;
    free_members(&detail->steps);
    free_members(&detail->programs);
    free_members(&detail->ranks);
    for (size_t i = 0; i < detail->device_count; i++)
        jt_fields_free(device_fields, &detail->devices[i]);
    free(detail->devices);
    free(detail->scheduler);
    free(detail);
}

struct jt_member *jt_members_push(struct jt_members *members)
{
    struct jt_member *member = JT_PUSH(members->items, members->count);
    jt_fields_init(member_fields, member);
    return member;
}

struct jt_device *jt_detail_push_device(struct jt_detail *detail)
{
    struct jt_device *device = JT_PUSH(detail->devices, detail->device_count);
    jt_fields_init(device_fields, device);
    return device;
}

/* The shorter name first, so that step 9 comes before step 10. */
static int by_name(const void *left, const void *right)
{
    const struct jt_member *a = left, *b = right;
    if (!a->name || !b->name)
        return a->rank != b->rank ? jt_compare(a->rank, b->rank) : jt_text_compare(a->name, b->name);
    int order = jt_compare((int64_t)strlen(a->name), (int64_t)strlen(b->name));
    return order ? order : strcmp(a->name, b->name);
}

static void sort_members(struct jt_members *members)
{
    size_t kept = 0;
    JT_SORT(members->items, members->count, by_name);
    for (size_t i = 0; i < members->count; i++) {
        struct jt_member *member = &members->items[i];
        if (!kept || by_name(&members->items[kept - 1], member) != 0) {
            members->items[kept++] = *member;
            continue;
        }
        struct jt_member *sum = &members->items[kept - 1];
        sum->cpu_us = jt_add(sum->cpu_us, member->cpu_us);
        sum->oom_kills = jt_add(sum->oom_kills, member->oom_kills);
        sum->memory_peak_bytes = jt_max(sum->memory_peak_bytes, member->memory_peak_bytes);
        sum->exit_code = jt_max(sum->exit_code, member->exit_code);
        free(member->name);
    }
    members->count = kept;
}

static void add_members(struct jt_members *total, const struct jt_members *part)
{
    for (size_t i = 0; i < part->count; i++)
        jt_fields_fill(member_fields, jt_members_push(total), &part->items[i]);
}

/* Two runs may have had different GPUs of a host under one index. */
static void add_device(struct jt_detail *total, const struct jt_device *part)
{
    for (size_t i = 0; i < total->device_count; i++) {
        struct jt_device *sum = &total->devices[i];
        if (sum->index != part->index || !jt_text_equal(sum->address, part->address))
            continue;
        sum->busy_us = jt_add(sum->busy_us, part->busy_us);
        sum->watched_us = jt_add(sum->watched_us, part->watched_us);
        sum->energy_mj = jt_add(sum->energy_mj, part->energy_mj);
        sum->memory_peak_bytes = jt_max(sum->memory_peak_bytes, part->memory_peak_bytes);
        return;
    }
    jt_fields_fill(device_fields, jt_detail_push_device(total), part);
}

void jt_detail_add(struct jt_detail *total, const struct jt_detail *part, bool same_host)
{
    if (!part)
        return;
    jt_fields_fill(detail_fields, total, part);
    jt_counters_add(&total->counters, &part->counters);
    add_members(&total->steps, &part->steps);
    add_members(&total->programs, &part->programs);
    if (!same_host)
        return;
    add_members(&total->ranks, &part->ranks);
    for (size_t i = 0; i < part->device_count; i++)
        add_device(total, &part->devices[i]);
}

void jt_detail_sort(struct jt_detail *detail)
{
    if (!detail)
        return;
    sort_members(&detail->steps);
    sort_members(&detail->programs);
    sort_members(&detail->ranks);
}

static json_t *list_of(const struct jt_field *fields, const void *items, size_t count, size_t size)
{
    json_t *list = count ? json_array() : NULL;
    for (size_t i = 0; i < count; i++)
        json_array_append_new(list, jt_fields_to_json(fields, (const char *)items + i * size, json_object()));
    return list;
}
#define MEMBERS(members) list_of(member_fields, (members).items, (members).count, sizeof(struct jt_member))

json_t *jt_detail_to_json(const struct jt_detail *detail)
{
    if (!detail)
        return NULL;
    json_t *json =
        json_pack("{so* so* so* so*}", "steps", MEMBERS(detail->steps), "programs", MEMBERS(detail->programs),
                  "ranks", MEMBERS(detail->ranks), "devices",
                  list_of(device_fields, detail->devices, detail->device_count, sizeof *detail->devices));
    json_object_set_new(json, "pattern", jt_fields_to_stored_json(pattern_fields, &detail->pattern, json_object()));
    jt_fields_to_json(detail_fields, detail, json);
    jt_fields_to_json(figure_fields(), &detail->counters, json);
    return jt_fields_to_json(other_counters, &detail->counters, json);
}

static int read_members(struct jt_members *members, const json_t *list, struct jt_error *err)
{
    for (size_t i = 0; i < json_array_size(list); i++)
        if (jt_fields_from_json(member_fields, jt_members_push(members), json_array_get(list, i), err) < 0)
            return -1;
    return 0;
}

int jt_detail_from_json(struct jt_detail **out, const json_t *json, struct jt_error *err)
{
    *out = NULL;
    if (!json || json_is_null(json))
        return 0;
    struct jt_detail *detail = jt_detail_new();
    *out = detail;
    const json_t *devices = json_object_get(json, "devices");
    for (size_t i = 0; i < json_array_size(devices); i++)
        if (jt_fields_from_json(device_fields, jt_detail_push_device(detail), json_array_get(devices, i), err) < 0)
            return -1;
    const json_t *pattern = json_object_get(json, "pattern");
    if (pattern && jt_fields_from_json(pattern_fields, &detail->pattern, pattern, err) < 0)
        return -1;
    if (jt_fields_from_json(detail_fields, detail, json, err) < 0 ||
        jt_fields_from_json(figure_fields(), &detail->counters, json, err) < 0 ||
        jt_fields_from_json(other_counters, &detail->counters, json, err) < 0 ||
        read_members(&detail->steps, json_object_get(json, "steps"), err) < 0 ||
        read_members(&detail->programs, json_object_get(json, "programs"), err) < 0)
        return -1;
    return read_members(&detail->ranks, json_object_get(json, "ranks"), err);
}

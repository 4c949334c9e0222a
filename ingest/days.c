#include "ingest/days.h"

#include "common/db/calendar.h"
#include "common/memory.h"
#include "common/number.h"
#include "common/times.h"

struct amount {
    const char *column;
    int64_t value;
};

/* Differences of rounded running totals add up to the whole exactly; rounded shares would not. */
static int64_t share(int64_t value, int64_t from, int64_t to, int64_t whole)
{
    if (!jt_known(value) || whole == 0)
        return value;
    return jt_scale(value, to, whole) - jt_scale(value, from, whole);
}

static void add_days(json_t *rows, const struct jt_run *run, size_t part, const struct amount *amounts,
                     size_t count, GTimeZone *zone)
{
    const struct jt_statement *said = &run->said;
    int64_t start = said->started_at, end = jt_max(jt_or(said->ended_at, start + said->elapsed_ms), start);
    int64_t from = start;
    do {
        int64_t day = jt_local_day(zone, from);
        int64_t to = jt_local_day(zone, end) == day ? end : jt_min(jt_day_start(zone, day + 1), end);
        json_t *row = json_pack("{ss ss ss sI sI ss# ss si}", "cluster", said->cluster, "raw_id", said->raw_id,
                                "owner", run->owner, "ordinal", (json_int_t)run->ordinal, "part", (json_int_t)part,
                                "day", jt_time_format(day * JT_DAY).text, 10, "class",
                                run->charge.parts[part].class_name, "runs", to == end && part == 0);
        for (size_t i = 0; i < count; i++) {
            int64_t value = share(amounts[i].value, from - start, to - start, end - start);
            if (jt_known(value))
                json_object_set_new_nocheck(row, amounts[i].column, json_integer(value));
        }
        json_array_append_new(rows, row);
        from = to;
    } while (from < end);
}

json_t *jt_run_days(const struct jt_run *run, GTimeZone *zone)
{
    json_t *rows = json_array();
    if (!jt_known(run->charge.charged_us))
        return rows;
    int64_t all_nodes = 0, before = 0, elapsed = run->said.elapsed_ms;
    bool stated = run->use.cpu_stated; /* one total, which says nothing of single nodes */
    struct jt_weights weights = jt_use_weights(&run->use, elapsed, run->said.memory_bytes);
    for (size_t p = 0; p < run->charge.part_count; p++)
        all_nodes += run->charge.parts[p].nodes;
    for (size_t p = 0; p < run->charge.part_count; p++) {
        const struct jt_part *part = &run->charge.parts[p];
        struct jt_use own; /* of this part's nodes */
        jt_fields_init(jt_use_fields, &own);
        for (size_t n = 0; n < run->node_count; n++)
            if (run->nodes[n].part == (int64_t)p)
                jt_use_add(&own, &run->nodes[n].use);
        struct jt_weights own_weights = jt_use_weights(&own, elapsed, JT_UNKNOWN);
#define BY_NODES(value) share(value, before, before + part->nodes, all_nodes)
        const struct amount amounts[] = {
            { "cpu_ms", BY_NODES(jt_or(jt_scale(run->said.cpus, elapsed, 1), 0)) },
            { "gpu_ms", BY_NODES(jt_or(jt_scale(run->said.gpus, elapsed, 1), 0)) },
            { "core_us", part->core_us },
            { "charged_us", part->charged_us },
            { "cpu_capped_us", jt_or(stated ? BY_NODES(run->use.cpu_capped_us) : own.cpu_capped_us, 0) },
            { "cpu_available_us", jt_or(stated ? BY_NODES(run->use.cpu_available_us) : own.cpu_available_us, 0) },
            { "gpu_busy_us", own_weights.gpu_busy_us },
            { "gpu_measured_us", own_weights.gpu_measured_us },
            { "memory_used_mib_ms", BY_NODES(weights.memory_used_mib_ms) },
            { "memory_held_mib_ms", BY_NODES(weights.memory_held_mib_ms) },
            { "covered_core_us",
              stated ? part->core_us : jt_or(jt_scale(part->core_us, own.covered_ms, own.held_ms), 0) },
            { "wasted_us", share(jt_run_wasted_us(run), 0, part->charged_us, run->charge.charged_us) },
        };
        add_days(rows, run, p, amounts, JT_COUNT(amounts), zone);
        before += part->nodes;
    }
    return rows;
}

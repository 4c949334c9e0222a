#include "common/model/run.h"

#include <errno.h>
#include <stdlib.h>

#include "common/memory.h"
#include "common/number.h"

static const struct jt_field run_fields[] = {
    JT_FIELD(jt_run, owner, TEXT),
    JT_FIELD(jt_run, ordinal, COUNT),
    JT_FIELD(jt_run, job_since, TIME),
    JT_FIELD(jt_run, latest, FLAG),
    JT_FIELD(jt_run, booked, FLAG),
    JT_FIELD(jt_run, provisional, FLAG),
    JT_FIELD(jt_run, findings_version, COUNT),
    { 0 },
};
static const struct jt_field charge_fields[] = {
    JT_FIELD(jt_charge, rate_version, COUNT),
    JT_FIELD(jt_charge, core_us, COUNT),
    JT_FIELD(jt_charge, charged_us, COUNT),
    { 0 },
};
static const struct jt_field node_fields[] = {
    JT_FIELD(jt_node, host, TEXT),       JT_FIELD(jt_node, part, COUNT),
    JT_FIELD(jt_node, cpus_ppm, COUNT),  JT_FIELD(jt_node, cores_ppm, COUNT),
    JT_FIELD(jt_node, gpus, COUNT),      JT_FIELD(jt_node, memory_bytes, COUNT),
    JT_FIELD(jt_node, whole_node, FLAG), { 0 },
};

/* A row is these structs, flattened. */
static const struct piece {
    const struct jt_field *fields;
    size_t offset;
} pieces[] = {
    { run_fields, 0 },
    { jt_statement_fields, offsetof(struct jt_run, said) },
    { charge_fields, offsetof(struct jt_run, charge) },
    { jt_use_fields, offsetof(struct jt_run, use) },
};

struct jt_run *jt_runs_push(struct jt_runs *runs)
{
    struct jt_run *run = JT_PUSH(runs->items, runs->count);
    for (size_t i = 0; i < JT_COUNT(pieces); i++)
        jt_fields_init(pieces[i].fields, (char *)run + pieces[i].offset);
    return run;
}

void jt_runs_free(struct jt_runs *runs)
{
    for (size_t r = 0; r < runs->count; r++) {
        struct jt_run *run = &runs->items[r];
        jt_charge_free(&run->charge);
        for (size_t i = 0; i < JT_COUNT(pieces); i++)
            jt_fields_free(pieces[i].fields, (char *)run + pieces[i].offset);
        for (size_t i = 0; i < run->node_count; i++) {
            jt_fields_free(node_fields, &run->nodes[i]);
            jt_detail_free(run->nodes[i].detail);
        }
        jt_detail_free(run->detail);
        free(run->nodes);
        json_decref(run->findings);
    }
    free(runs->items);
    *runs = (struct jt_runs){ 0 };
}

json_t *jt_run_to_row(const struct jt_run *run)
{
    json_t *parts = json_array(), *nodes = json_array();
    json_t *row = json_pack("{so so so so*}", "charge_parts", parts, "by_node", nodes, "findings",
                            run->findings ? json_incref(run->findings) : json_array(), "detail",
                            jt_detail_to_json(run->detail));
    for (size_t i = 0; i < JT_COUNT(pieces); i++)
        jt_fields_to_json(pieces[i].fields, (const char *)run + pieces[i].offset, row);
    for (size_t i = 0; i < run->charge.part_count; i++)
        json_array_append_new(parts, jt_fields_to_json(jt_part_fields, &run->charge.parts[i], json_object()));
    for (size_t i = 0; i < run->node_count; i++) {
        json_t *node = jt_fields_to_json(node_fields, &run->nodes[i], json_object());
        if (run->nodes[i].detail)
            json_object_set_new(node, "detail", jt_detail_to_json(run->nodes[i].detail));
        json_array_append_new(nodes, jt_fields_to_json(jt_use_fields, &run->nodes[i].use, node));
    }
    return row;
}

static int read_whole(const struct jt_field *fields, void *object, const json_t *json, struct jt_error *err)
{
    jt_fields_init(fields, object);
    return jt_fields_from_json(fields, object, json, err);
}

int jt_run_from_row(struct jt_run *run, const json_t *row, struct jt_error *err)
{
    size_t i;
    const json_t *item;
    run->findings = json_incref(json_object_get(row, "findings"));
    if (jt_detail_from_json(&run->detail, json_object_get(row, "detail"), err) < 0)
        return -1;
    for (i = 0; i < JT_COUNT(pieces); i++)
        if (jt_fields_from_json(pieces[i].fields, (char *)run + pieces[i].offset, row, err) < 0)
            return -1;
    json_array_foreach (json_object_get(row, "charge_parts"), i, item)
        if (read_whole(jt_part_fields, JT_PUSH(run->charge.parts, run->charge.part_count), item, err) < 0)
            return -1;
    json_array_foreach (json_object_get(row, "by_node"), i, item) {
        struct jt_node *node = JT_PUSH(run->nodes, run->node_count);
        if (read_whole(node_fields, node, item, err) < 0 || read_whole(jt_use_fields, &node->use, item, err) < 0 ||
            jt_detail_from_json(&node->detail, json_object_get(item, "detail"), err) < 0)
            return -1;
        if (node->part < 0 || (size_t)node->part >= run->charge.part_count)
            return jt_fail(err, EINVAL, "a node belongs to no part of the charge");
    }
    return 0;
}

const char *jt_run_scheduler(const struct jt_run *run)
{
    const char *source = run->said.source;
    if (jt_text_equal(source, JT_SOURCE_SACCT) || jt_text_equal(source, JT_SOURCE_JOBCOMP))
        return "slurm";
    if (jt_text_equal(source, JT_SOURCE_PBS_LOG) || jt_text_equal(source, JT_SOURCE_QSTAT))
        return "pbs";
    return run->detail ? run->detail->scheduler : NULL;
}

bool jt_run_is_chargeable(const struct jt_run *run)
{
    bool ours = *run->owner ? jt_text_equal(run->said.cluster, JT_LOCAL_CLUSTER)
                            : !jt_text_equal(run->said.source, JT_SOURCE_COLLECTOR);
    return ours && jt_known(run->said.ended_at) && jt_known(run->charge.charged_us);
}

/* A GPU job that keeps its GPUs busy wastes nothing by leaving cores idle, and the reverse. So a job with
 * GPUs that nobody measured has no known waste. */
int64_t jt_run_wasted_us(const struct jt_run *run)
{
    const struct jt_use *use = &run->use;
    int64_t busy_ppm = jt_scale(use->cpu_capped_us, JT_MILLION, use->cpu_available_us);
    if (!jt_known(busy_ppm) || run->said.gpus > jt_or(use->gpus_measured, 0))
        return JT_UNKNOWN;
    busy_ppm = jt_max(busy_ppm, jt_scale(use->gpu_load_ppm, 1, use->gpus_measured));
    int64_t measured_us =
        use->cpu_stated ? run->charge.charged_us : jt_scale(run->charge.charged_us, use->covered_ms, use->held_ms);
    return jt_scale(measured_us, JT_MILLION - busy_ppm, JT_MILLION);
}

#include "model/run/run_row.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "lib/base/json_writer.h"
#include "lib/base/memory.h"
#include "lib/base/number.h"
#include "model/findings/findings.h"
#include "model/findings/request.h"
#include "model/run/derive.h"
#include "model/run/stated_use.h"

const struct jt_field jt_run_row_fields[] = {
    JT_FIELD(jt_run_row, charge_parts, TEXT),
    JT_FIELD(jt_run_row, findings, TEXT),
    JT_FIELD(jt_run_row, detail, TEXT),
    JT_FIELD(jt_run_row, by_node, TEXT),
    JT_FIELD(jt_run_row, finding_ids, TEXT),
    JT_FIELD(jt_run_row, repeat_key, COUNT),
    JT_FIELD(jt_run_row, memory_need_bytes, COUNT),
    JT_FIELD(jt_run_row, memory_open, FLAG),
    { 0 },
};
const struct jt_piece jt_run_row_pieces[] = { JT_RUN_ROW_PIECES, { 0 } };

static char *parts_text(const struct jt_charge *charge)
{
    struct jt_buffer text = { 0 };
    jt_buffer_puts(&text, "[");
    for (size_t i = 0; i < charge->part_count; i++) {
        jt_buffer_puts(&text, i ? "," : "");
        jt_fields_add_stored(&text, jt_part_fields, &charge->parts[i]);
    }
    jt_buffer_puts(&text, "]");
    return jt_buffer_take(&text);
}

char *jt_run_nodes_text(const struct jt_run *run)
{
    if (jt_run_implies_its_nodes(run))
        return NULL;
    json_auto_t *nodes = json_array();
    for (size_t i = 0; i < run->node_count; i++) {
        json_t *node = jt_fields_to_stored_json(jt_node_fields, &run->nodes[i], json_object());
        jt_fields_to_stored_json(jt_use_fields, &run->nodes[i].use, node);
        if (run->nodes[i].detail)
            json_object_set_new(node, "detail", jt_detail_to_json(run->nodes[i].detail));
        json_array_append_new(nodes, node);
    }
    return jt_json_stored(nodes);
}

/* FNV-1a */
static uint64_t add_to_hash(uint64_t hash, const void *data, size_t size)
{
    for (size_t i = 0; i < size; i++) /* NOLINTNEXTLINE(*UndefinedBinaryOperatorResult): bytes of whole numbers */
        hash = (hash ^ ((const unsigned char *)data)[i]) * UINT64_C(1099511628211);
    return hash;
}

/* A hash of what the runs of one user's repeated job share. A job's name can be too long for an index. */
static int64_t repeat_key_of(const struct jt_sched_record *record)
{
    if (!record->name || !record->user)
        return JT_UNKNOWN;
    const char *names[] = { record->cluster, record->name, record->partition ? record->partition : "" };
    const int64_t sizes[] = { record->nodes, record->cpus, record->gpus };
    uint64_t hash = add_to_hash(UINT64_C(14695981039346656037), sizes, sizeof sizes);
    for (size_t i = 0; i < JT_COUNT(names); i++)
        hash = add_to_hash(hash, names[i], strlen(names[i]) + 1);
    return (int64_t)(hash & INT64_MAX);
}

static int64_t memory_need_of(const struct jt_run *run)
{
    if (run->use.memory_stated)
        return jt_stated_memory_at_most(run);
    if (!run->detail || !jt_known(run->use.memory_bound_bytes))
        return run->use.memory_bound_bytes;
    return jt_add(run->use.memory_bound_bytes, run->detail->counters.of[JT_MEMORY_SWAP]);
}

static bool is_memory_open(const struct jt_run *run)
{
    const struct jt_use *use = &run->use;
    bool completed = jt_text_equal(run->record.state, "completed");
    if (use->memory_stated && !jt_known(completed ? jt_stated_memory_at_most(run) : use->memory_peak_bytes))
        return true;
    bool measured = use->memory_stated || (!use->memory_partial && jt_known(use->memory_bound_bytes));
    return jt_run_ran_out_of_memory(run) || (completed && !measured);
}

void jt_run_row_make(struct jt_run_row *row, const struct jt_run *run)
{
    json_auto_t *detail = jt_detail_to_json(run->detail);
    *row = (struct jt_run_row){
        .run = *run,
        .charge_parts = parts_text(&run->charge),
        .findings = json_array_size(run->findings) ? jt_json_stored(run->findings) : jt_strdup("[]"),
        .detail = detail ? jt_json_stored(detail) : NULL,
        .finding_ids = jt_findings_ids(run->findings),
        .repeat_key = repeat_key_of(&run->record),
        .memory_need_bytes = memory_need_of(run),
        .memory_open = is_memory_open(run),
    };
}

void jt_run_row_free(struct jt_run_row *row)
{
    jt_fields_free(jt_run_row_fields, row);
}

static int read_struct(const struct jt_field *fields, void *object, const json_t *json, struct jt_error *err)
{
    jt_fields_init(fields, object);
    return jt_fields_from_json(fields, object, json, err);
}

static int read_node(struct jt_run *run, const json_t *json, struct jt_error *err)
{
    struct jt_node *node = JT_PUSH(run->nodes, run->node_count);
    if (read_struct(jt_node_fields, node, json, err) < 0 || read_struct(jt_use_fields, &node->use, json, err) < 0)
        return -1;
    if (node->part < 0 || (size_t)node->part >= run->charge.part_count)
        return jt_fail(err, EINVAL, "a node belongs to no part of the charge");
    return jt_detail_from_json(&node->detail, json_object_get(json, "detail"), err);
}

/* A column that is NULL becomes JSON's null. */
static json_t *parse_column(const char *text)
{
    return text ? json_loads(text, 0, NULL) : json_null();
}

static int read_json_columns(struct jt_run *run, const struct jt_run_row *row, struct jt_error *err)
{
    json_auto_t *parts = parse_column(row->charge_parts);
    json_auto_t *detail = parse_column(row->detail);
    json_auto_t *nodes = parse_column(row->by_node);
    run->findings = parse_column(row->findings);
    if (!parts || !detail || !nodes || !run->findings)
        return jt_fail(err, EINVAL, "its charge_parts, findings, detail or by_node is not a JSON object or array");
    if (jt_detail_from_json(&run->detail, detail, err) < 0)
        return -1;
    for (size_t i = 0; i < json_array_size(parts); i++) {
        struct jt_part *part = JT_PUSH(run->charge.parts, run->charge.part_count);
        if (read_struct(jt_part_fields, part, json_array_get(parts, i), err) < 0)
            return -1;
    }
    if (!row->by_node && jt_run_implies_its_nodes(run))
        return jt_derive_implied_nodes(run, err);
    for (size_t i = 0; i < json_array_size(nodes); i++)
        if (read_node(run, json_array_get(nodes, i), err) < 0)
            return -1;
    return 0;
}

static int check_signs(const struct jt_run *run, struct jt_error *err)
{
    for (const struct jt_piece *piece = jt_run_pieces; piece->fields; piece++) {
        const struct jt_field *negative = jt_fields_find_negative(piece->fields, (const char *)run + piece->offset);
        if (negative)
            return jt_fail(err, EINVAL, "\"%s\" is negative", negative->name);
    }
    return 0;
}

int jt_runs_add_row(struct jt_runs *runs, struct jt_run_row *row, struct jt_error *err)
{
    bool started = jt_known(row->run.record.started_at);
    struct jt_run *run = started ? jt_runs_push(runs) : jt_runs_push_unstarted(runs);
    *run = row->run;
    bool readable = check_signs(run, err) == 0 && (!started || read_json_columns(run, row, err) == 0);
    jt_run_row_free(row);
    *row = (struct jt_run_row){ 0 };
    if (readable)
        return 0;
    err->errnum = EIO; /* the fault is not in the caller's input */
    return jt_wrap(err, "the run cannot be read");
}

#include "model/run/run_row.h"

#include <errno.h>
#include <stdlib.h>

#include "lib/base/memory.h"
#include "model/run/derive.h"

static const struct jt_field json_fields[] = {
    JT_FIELD(jt_run_row, charge_parts, TEXT),
    JT_FIELD(jt_run_row, findings, TEXT),
    JT_FIELD(jt_run_row, detail, TEXT),
    JT_FIELD(jt_run_row, by_node, TEXT),
    { 0 },
};
const struct jt_piece jt_run_row_pieces[] = { JT_RUN_PIECES, { json_fields, 0 }, { 0 } };

static char *detail_text(const struct jt_detail *detail)
{
    json_t *json = jt_detail_to_json(detail);
    char *text = json ? json_dumps(json, JSON_COMPACT) : NULL;
    json_decref(json);
    return text;
}

static char *parts_text(const struct jt_charge *charge)
{
    struct jt_buffer json = { 0 };
    jt_buffer_puts(&json, "[");
    for (size_t i = 0; i < charge->part_count; i++) {
        jt_buffer_puts(&json, i ? ",{" : "{");
        jt_fields_write(jt_part_fields, &charge->parts[i], &json);
        jt_buffer_puts(&json, "}");
    }
    jt_buffer_puts(&json, "]");
    return json.data;
}

static char *nodes_text(const struct jt_run *run)
{
    struct jt_buffer json = { 0 };
    jt_buffer_puts(&json, "[");
    for (size_t i = 0; i < run->node_count; i++) {
        char *detail = detail_text(run->nodes[i].detail);
        jt_buffer_puts(&json, i ? ",{" : "{");
        jt_fields_write(jt_node_fields, &run->nodes[i], &json);
        jt_fields_write(jt_use_fields, &run->nodes[i].use, &json);
        if (detail)
            jt_buffer_printf(&json, ",\"detail\":%s", detail);
        jt_buffer_puts(&json, "}");
        free(detail);
    }
    jt_buffer_puts(&json, "]");
    return json.data;
}

void jt_run_row_make(struct jt_run_row *row, const struct jt_run *run)
{
    *row = (struct jt_run_row){
        .run = *run,
        .charge_parts = parts_text(&run->charge),
        .findings = json_array_size(run->findings) ? json_dumps(run->findings, JSON_COMPACT) : jt_strdup("[]"),
        .detail = detail_text(run->detail),
        .by_node = jt_run_implies_its_nodes(run) ? NULL : nodes_text(run),
    };
}

void jt_run_row_free(struct jt_run_row *row)
{
    jt_fields_free(json_fields, row);
}

static int read_whole(const struct jt_field *fields, void *object, const json_t *json, struct jt_error *err)
{
    jt_fields_init(fields, object);
    return jt_fields_from_json(fields, object, json, err);
}

/* The columns that hold JSON. */
static int read_nested(struct jt_run *run, const json_t *row, struct jt_error *err)
{
    size_t i;
    const json_t *item;
    run->findings = json_incref(json_object_get(row, "findings"));
    if (jt_detail_from_json(&run->detail, json_object_get(row, "detail"), err) < 0)
        return -1;
    json_array_foreach (json_object_get(row, "charge_parts"), i, item)
        if (read_whole(jt_part_fields, JT_PUSH(run->charge.parts, run->charge.part_count), item, err) < 0)
            return -1;
    if (json_is_null(json_object_get(row, "by_node")) && jt_run_implies_its_nodes(run))
        return jt_derive_implied_nodes(run, err);
    json_array_foreach (json_object_get(row, "by_node"), i, item) {
        struct jt_node *node = JT_PUSH(run->nodes, run->node_count);
        if (read_whole(jt_node_fields, node, item, err) < 0 ||
            read_whole(jt_use_fields, &node->use, item, err) < 0 ||
            jt_detail_from_json(&node->detail, json_object_get(item, "detail"), err) < 0)
            return -1;
        if (node->part < 0 || (size_t)node->part >= run->charge.part_count)
            return jt_fail(err, EINVAL, "a node belongs to no part of the charge");
    }
    return 0;
}

int jt_run_from_row(struct jt_run *run, const json_t *row, struct jt_error *err)
{
    for (const struct jt_piece *piece = jt_run_pieces; piece->fields; piece++)
        if (jt_fields_from_json(piece->fields, (char *)run + piece->offset, row, err) < 0)
            return -1;
    return read_nested(run, row, err);
}

int jt_run_row_unfold(struct jt_run_row *row, struct jt_error *err)
{
    json_t *nested = json_object();
    int result = 0;
    for (const struct jt_field *field = json_fields; result == 0 && field->name; field++) {
        const char *text = *(char **)((char *)row + field->offset);
        if (json_object_set_new_nocheck(nested, field->name, text ? json_loads(text, 0, NULL) : json_null()) < 0)
            result = jt_fail(err, EINVAL, "its %s is not JSON", field->name);
    }
    if (result == 0)
        result = read_nested(&row->run, nested, err);
    json_decref(nested);
    return result;
}

#include "reports/documents/job_document.h"

#include <glib.h>
#include <string.h>

#include "lib/base/memory.h"
#include "lib/base/number.h"
#include "lib/base/times.h"
#include "reports/documents/figures_json.h"
#include "reports/documents/job_array.h"
#include "reports/documents/job_findings.h"
#include "reports/documents/job_members.h"
#include "reports/documents/job_verdict.h"
#include "reports/render/values.h"

typedef const struct jt_run *const *run_list;

static void add_to(json_t *object, const char *key, double amount)
{
    json_object_set_new(object, key, jt_json_number(jt_number_at(object, key) + amount));
}

/* Parts that are priced alike, as an array's tasks are, become one whose hours add up. */
static json_t *parts_of(run_list runs, size_t count)
{
    json_t *parts = json_array(), *by_price = json_object();
    for (size_t r = 0; r < count; r++)
        for (size_t p = 0; p < runs[r]->charge.part_count; p++) {
            const struct jt_part *part = &runs[r]->charge.parts[p];
            /* clang-format off */
            json_t *price = json_pack("{ss sI sI ss so so so so so so sb}",
                "class", part->class_name,
                "rate_version", (json_int_t)runs[r]->charge.rate_version,
                "nodes", (json_int_t)part->nodes,
                "basis", part->basis,
                "threads_per_core", jt_json_count(part->threads_per_core),
                "cores", jt_json_per(part->cores_ppm, 1e6),
                "billed_cores", jt_json_per(part->billed_cores_ppm, 1e6),
                "weight", jt_json_per(part->weight_ppm, 1e6),
                "gpus", jt_json_per(part->gpus_ppm, 1e6),
                "gpu_weight", jt_json_per(part->gpu_weight_ppm, 1e6),
                "free", part->waived);
            /* clang-format on */
            char *key = count == 1 && runs[r]->charge.part_count == 1 ? jt_strdup("") : jt_json_print(price);
            json_t *sum = json_object_get(by_price, key);
            if (!sum) {
                json_object_update_new(price,
                                       json_pack("{si si si}", "hours", 0, "core_hours", 0, "charged_hours", 0));
                json_object_set(by_price, key, sum = price);
                json_array_append(parts, price);
            }
            add_to(sum, "hours", jt_ratio(jt_or(part->walltime_ms, runs[r]->record.elapsed_ms), JT_HOUR));
            add_to(sum, "core_hours", jt_ratio(part->core_us, 1) / JT_US_PER_HOUR);
            add_to(sum, "charged_hours", jt_ratio(part->charged_us, 1) / JT_US_PER_HOUR);
            json_decref(price);
            free(key);
        }
    json_decref(by_price);
    return parts;
}

/* The components of a heterogeneous job run side by side. Requeues and array tasks count one after another. */
static bool run_at_once(const struct jt_run *a, const struct jt_run *b)
{
    return a->record.parent_id && strchr(a->record.job_id, '+') &&
           b->record.started_at < jt_or(a->record.ended_at, INT64_MAX) &&
           !jt_text_equal(a->record.raw_id, b->record.raw_id);
}

static int64_t sum_up(run_list runs, size_t count, struct jt_figures *total)
{
    int64_t elapsed = 0;
    for (size_t r = 0; r < count;) {
        struct jt_figures together, one;
        int64_t longest = runs[r]->record.elapsed_ms;
        bool first = r == 0;
        jt_figures_of_run(&together, runs[r]);
        for (r++; r < count && run_at_once(runs[r - 1], runs[r]); r++) {
            jt_figures_of_run(&one, runs[r]);
            jt_figures_add(&together, &one, true);
            longest = jt_max(longest, runs[r]->record.elapsed_ms);
        }
        if (first)
            *total = together;
        else
            jt_figures_add(total, &together, false);
        elapsed += longest;
    }
    return elapsed;
}

static json_t *summary_of(run_list runs, size_t count)
{
    const struct jt_run *last = runs[count - 1];
    int64_t submit = JT_UNKNOWN, end = JT_UNKNOWN;
    bool provisional = false, one_raw_id = true;
    for (size_t r = 0; r < count; r++) {
        int64_t ended_at = runs[r]->latest ? jt_or(runs[r]->record.ended_at, INT64_MAX) : JT_UNKNOWN;
        if (ended_at >= end)
            last = runs[r];
        end = jt_max(end, ended_at);
        submit = jt_min(submit, runs[r]->record.submitted_at);
        provisional |= runs[r]->provisional;
        one_raw_id &= jt_text_equal(runs[r]->record.raw_id, runs[0]->record.raw_id);
    }
    const struct jt_sched_record *record = &last->record;
    struct jt_figures total;
    int64_t elapsed = sum_up(runs, count, &total);
    /* clang-format off */
    json_t *json = json_pack("{ss ss ss? ss? ss? ss? ss ss? sb ss? so so so so so so so}",
        "cluster", record->cluster,
        "job_id", one_raw_id || !record->parent_id ? record->job_id : record->parent_id,
        "name", record->name,
        "user", record->user,
        "account", record->account,
        "partition", record->partition,
        "origin", *last->owner ? "self" : "scheduler",
        "scheduler", jt_run_scheduler(last),
        "provisional", provisional,
        "state", record->state,
        "exit_code", jt_json_count(record->exit_code),
        "exit_signal", jt_json_count(record->exit_signal),
        "submit", jt_json_time(submit),
        "start", jt_json_time(runs[0]->record.started_at),
        "end", jt_json_time(record->ended_at),
        "elapsed_seconds", jt_json_per(elapsed, 1000),
        "time_limit_seconds", jt_json_per(record->time_limit_ms, 1000));
    /* clang-format on */
    jt_figures_to_json(&total, json);
    json_object_set_new(json_object_get(json, "charge"), "parts", parts_of(runs, count));
    struct jt_detail *detail = jt_detail_new();
    for (size_t r = 0; r < count; r++)
        jt_detail_add(detail, runs[r]->detail, false);
    jt_members_to_json(detail, json);
    jt_detail_free(detail);
    json_object_set_new(json, "findings", jt_job_findings(runs, count));
    json_object_set_new(json, "array", jt_array_document(runs, count));
    json_object_set_new(json, "verdict", jt_job_verdict(json, runs, count));
    json_object_set_new(json, "notes", jt_job_notes(json, runs, count));
    return json;
}

struct host {
    struct jt_figures figures;
    struct jt_detail *detail;
};

static void free_host(void *host)
{
    jt_detail_free(((struct host *)host)->detail);
    free(host);
}

static gboolean append_node(void *name, void *value, void *nodes)
{
    const struct host *host = value;
    json_t *json = json_pack("{ss}", "host", name);
    jt_figures_to_json(&host->figures, json);
    jt_node_members_to_json(host->detail, json);
    json_array_append_new(nodes, json);
    return FALSE;
}

static int by_host(const void *a, const void *b, void *unused)
{
    (void)unused;
    return strverscmp(a, b);
}

static json_t *nodes_of(run_list runs, size_t count)
{
    GTree *hosts = g_tree_new_full(by_host, NULL, NULL, free_host);
    for (size_t r = 0; r < count; r++)
        for (size_t n = 0; n < runs[r]->node_count; n++) {
            const struct jt_node *node = &runs[r]->nodes[n];
            struct jt_figures one;
            struct host *host = g_tree_lookup(hosts, node->host);
            jt_figures_of_node(&one, runs[r], node);
            if (host) {
                jt_figures_add(&host->figures, &one, false);
            } else {
                host = jt_alloc(1, sizeof *host);
                *host = (struct host){ one, jt_detail_new() };
                g_tree_insert(hosts, node->host, host);
            }
            jt_detail_add(host->detail, node->detail, true);
        }
    json_t *nodes = json_array();
    g_tree_foreach(hosts, append_node, nodes);
    g_tree_destroy(hosts);
    return nodes;
}

json_t *jt_job_document(run_list runs, size_t count, bool detail)
{
    json_t *json = summary_of(runs, count);
    if (!detail)
        return json;
    json_t *each = json_array();
    for (size_t r = 0; r < count; r++) {
        json_t *run = json_pack("{ss}", "raw_id", runs[r]->record.raw_id);
        json_object_update_new(run, count == 1 ? json_incref(json) : summary_of(runs + r, 1));
        json_object_set_new(run, "nodes", nodes_of(runs + r, 1));
        json_array_append_new(each, run);
    }
    json_object_set_new(json, "nodes",
                        count == 1 ? json_incref(json_object_get(json_array_get(each, 0), "nodes"))
                                   : nodes_of(runs, count));
    json_object_set_new(json, "runs", each);
    return json;
}

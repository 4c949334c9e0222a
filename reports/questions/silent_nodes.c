/* Nodes that hold a running job and send no samples. */
#include "model/run/silent_nodes.h"
#include "lib/db/site.h"
#include "reports/questions/table.h"

static json_t *answer(const struct jt_query *q, struct jt_error *err)
{
    int64_t since = (jt_now_ms() - JT_SILENT_AFTER) / JT_MINUTE * JT_MINUTE;
    json_auto_t *runs = jt_site_running_jobs(q->db, (struct jt_running){ since }, err);
    if (!runs)
        return NULL;
    return json_pack("{so sb so}", "since", jt_json_time(since), "ingest_behind", jt_ingest_is_behind(runs, since),
                     "nodes", jt_silent_nodes(runs, since));
}

static json_t *last_heard(const json_t *node)
{
    return json_string(jt_text_at(node, "last_sample") ? jt_figure(node, "last_sample", JT_CELL_TIME).text
                                                       : "none");
}

static json_t *first_job(const json_t *node)
{
    return json_incref(json_array_get(jt_json_at(node, "job_ids"), 0));
}

static json_t *other_jobs(const json_t *node)
{
    size_t count = json_array_size(jt_json_at(node, "job_ids"));
    return count > 1 ? json_integer((json_int_t)count - 1) : json_null();
}

static const struct jt_list_column columns[] = {
    { "Cluster", "cluster", JT_CELL_TEXT, 0, "Its cluster." },
    { "Node", "host", JT_CELL_TEXT, 0, "Its host name." },
    { NULL, "last_sample", JT_CELL_TIME, JT_NULLABLE, "Its last sample of these jobs, if it sent one." },
    { NULL, "job_ids", JT_CELL_NAMES, 0, "The running jobs that it holds." },
    { "Last sample", "heard", JT_CELL_TEXT, .derive = last_heard },
    { "Job", "job_id", JT_CELL_TEXT, .derive = first_job },
    { "Other jobs", "others", JT_CELL_COUNT, .derive = other_jobs },
    { 0 },
};

static void add_advice(struct jt_page *page, const json_t *document)
{
    size_t count = json_array_size(jt_json_at(document, "nodes"));
    page->subtitle = jt_page_say(page, "Nodes that hold a running job and have sent no sample since %s",
                                 jt_figure(document, "since", JT_CELL_TIME).text);
    struct jt_block *block =
        jt_page_add(page, JT_BLOCK_FINDING, "No node is silent",
                    "Idle nodes send nothing, and are not listed. Nor are clusters without collectors.");
    block->tone = JT_TONE_GOOD;
    if (!count)
        return;
    block->label = jt_page_say(page, "%zu node%s silent", count, count == 1 ? " is" : "s are");
    block->text = "Jobs there are charged as usual, but not measured. Check that jobtally-collector runs and can "
                  "ship its spool.";
    block->tone = JT_TONE_FAIR;
}

static void fill_page(struct jt_page *page, const json_t *document)
{
    bool behind = json_is_true(jt_json_at(document, "ingest_behind"));
    bool any = json_array_size(jt_json_at(document, "nodes")) > 0;
    if (behind)
        jt_page_add(page, JT_BLOCK_FINDING, "Ingest is stopped or behind",
                    "A node that fell silent meanwhile cannot be told from the others. Run: jobtally doctor")
            ->tone = JT_TONE_FAIR;
    if (behind && !any)
        return;
    if (!page->is_text)
        add_advice(page, document);
    if (page->is_text || any)
        jt_page_add_list(page, jt_silent_nodes_question.lists, document);
}

const struct jt_question jt_silent_nodes_question = {
    .syntax = {
        .name = "jobtally silent-nodes",
        .summary = "List the nodes that run jobs and send no samples.",
        .examples = "  jobtally silent-nodes\n",
    },
    .paths = { "/silent-nodes" },
    .access = JT_FOR_ADMINS,
    .schema = "SilentNodes",
    .web = { "/nodes", "Nodes", .refresh_seconds = 60 },
    .answer = answer,
    .lists = { { "nodes", columns, "SilentNode", "No node is silent." } },
    .title = "Silent nodes",
    .page = fill_page,
};
